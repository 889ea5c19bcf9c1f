import type { Engine, Model } from "docflow"
import * as Exit from "effect/Exit"
import { type Check, orderOf } from "./check.js"

const holdsKey = (run: Model.Run) =>
  run.state === "active" || (run.state === "failed" && orderOf(run)?.unique === "kept by failures")

export const uniqueKeys: Check = {
  guarantee: "unique keys have one live run",
  situations: ["unique key taken over", "start met a key's holder", "retry met a key's holder"],
  watch: (world, demand) => ({
    changed: ({ after: { run }, before, entries }) => {
      const unique = orderOf(run)?.unique
      if (unique === undefined || entries.length === 0) return
      const rivals = [...world.database.runs.values()]
        .map((stored) => stored.run)
        .filter((other) => other.id !== run.id && other.tenant === run.tenant && orderOf(other)?.unique === unique)
      const holder = rivals.find(holdsKey)
      demand(!holder || !holdsKey(run), () => `${run.id} and ${holder?.id} are both live, with one key.`)
      if (!before && rivals.length > 0) world.count("unique key taken over")
      if (entries.some(({ event }) => event === "retry_refused")) world.count("retry met a key's holder")
    },
    answered: ({ exit, request }) => {
      if (request.do !== "enqueue" || Exit.isFailure(exit)) return
      request.orders.forEach(({ name, tenant, unique }, index) => {
        const { created, run = "" } = (exit.value as Array<Engine.Started>)[index] ?? {}
        const holder = world.database.runs.get(run)?.run
        if (created || holder === undefined) return
        const rightful = holder.tenant === tenant && orderOf(holder)?.unique === unique
        demand(rightful, () => `${name} gave way to ${run}, which has another key or tenant.`)
        world.count("start met a key's holder")
      })
    }
  })
}
