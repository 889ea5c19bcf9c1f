/** Puts what the store and the receiver saw into the trace. */
import type { Model } from "docflow"
import * as Exit from "effect/Exit"
import { outcomeOf } from "./ports/call.js"
import type { Observer } from "./world/facts.js"
import type { World } from "./world/world.js"

const nameOf = ({ id, input, subject, workflow }: Model.Run) => {
  if (workflow === "document") return `${subject?.id} v${(input as { version: number }).version}`
  return subject?.kind === "document" ? `${subject.id} stop event ${id.slice(-12)}` : `run ${String(input)}`
}

const describeEntry = (entry: Model.LedgerEntry) => {
  const what = entry.event === "attempt" ? `${entry.stage} #${entry.attempt} ${entry.outcome}` : entry.event
  return entry.reason ? `${what} (${entry.reason})` : what
}

export const narrate = (world: World): Observer => ({
  changed: ({ after, claimed, entries, host }) => {
    const news = [...entries.map(describeEntry), ...claimed.map(({ attempt, stage }) => `claims ${stage} #${attempt}`)]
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
