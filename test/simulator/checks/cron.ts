import { SLOT_MS } from "../history.js"
import { type Check, orderOf } from "./check.js"

export const oneRunEachSlot: Check = {
  guarantee: "cron starts one run for a slot at most",
  situations: ["slot started", "slot started by another worker than the last"],
  watch: (world, demand) => {
    let last = { slot: 0, by: "" }
    /** The store's clock may have been set back since a worker read it. */
    let latest = 0
    return {
      tick: () => {
        latest = Math.max(latest, world.storeNow())
      },
      changed: ({ after: { run }, before, host }) => {
        if (before || orderOf(run)?.name !== "cron") return
        const slot = Number.parseInt(run.id, 36)
        const hasCome = slot % SLOT_MS === 0 && slot <= Math.max(latest, world.storeNow())
        demand(hasCome, () => `${run.id} is not of a slot that has come.`)
        demand(slot > last.slot, () => `${run.id} is of a slot that was over with.`)
        world.count("slot started")
        if (last.by && last.by !== host.spec.name) world.count("slot started by another worker than the last")
        last = { slot, by: host.spec.name }
      }
    }
  }
}
