/** Puts what the store and the receiver saw into the trace. */
import type { Model } from "docflow"
import * as Exit from "effect/Exit"
import { isHook, orderOf } from "./checks/check.js"
import { outcomeOf } from "./ports/call.js"
import type { Observer } from "./world/facts.js"
import type { World } from "./world/world.js"

const nameOf = (run: Model.Run) => {
  const { id, input, subject, workflow } = run
  if (workflow === "document") return `${subject?.id} v${(input as { version: number }).version}`
  if (isHook(run)) return `hook ${id}`
  if (orderOf(run)) return `${orderOf(run)?.name} ${id}`
  return subject?.kind === "document" ? `${subject.id} stop event ${id.slice(-12)}` : `run ${String(input)}`
}

const partOf = (stage: string, item: number | undefined) => (item ? `${stage} item ${item}` : stage)

const describeEntry = (entry: Model.LedgerEntry) => {
  const what =
    entry.event === "attempt" ? `${partOf(entry.stage, entry.item)} #${entry.attempt} ${entry.outcome}` : entry.event
  return entry.reason ? `${what} (${entry.reason})` : what
}

export const narrate = (world: World): Observer => ({
  changed: ({ after, claimed, entries, host }) => {
    const news = [
      ...entries.map(describeEntry),
      ...claimed.map(({ attempt, item, stage }) => `claims ${partOf(stage, item?.number)} #${attempt}`)
    ]
    if (news.length > 0) world.say(host.name, () => `${nameOf(after.run)}: ${news.join(", ")}`)
  },
  stored: ({ call, exit, host }) => {
    const conflicts = Exit.isSuccess(exit) && (exit.value as { conflicts?: Array<unknown> } | undefined)?.conflicts
    if (conflicts && conflicts.length > 0) world.say(host.name, () => `store.exchange: ${conflicts.length} in conflict`)
    if (Exit.isFailure(exit) || ["openLease", "closeLease", "rescue"].includes(call.op)) {
      world.say(host.name, () => `store.${call.op}: ${outcomeOf(exit)}`)
    }
  },
  arrived: ({ key }) => world.say("receiver", () => `has ${key}`),
  quiet: () => world.say("", () => "All is quiet. An operator retries what has failed.")
})
