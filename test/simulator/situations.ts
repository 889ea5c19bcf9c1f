/** Counts the situations that the guarantees are about, to show that histories really reach them. */
import type { Store } from "docflow"
import * as Exit from "effect/Exit"
import { CHECKS } from "./checks/index.js"
import { outcomeOf } from "./ports/call.js"
import { faultsOf, PORTS } from "./ports/index.js"
import { MISHAPS } from "./world/actions.js"
import type { Facts, Observer } from "./world/facts.js"
import type { World } from "./world/world.js"

type Detectors = { readonly [Name in keyof Facts]?: Record<string, (fact: Facts[Name], world: World) => unknown> }

const replyOf = ({ call, exit }: Facts["stored"]) =>
  call.op === "exchange" && Exit.isSuccess(exit) ? (exit.value as Store.Reply) : undefined

const attempt =
  (test: (entry: Facts["changed"]["attempts"][number]) => unknown) =>
  ({ attempts }: Facts["changed"]) =>
    attempts.some(test)

const OUTCOMES = "succeeded temporary_failure snoozed discarded cancelled exhausted worker_lost interrupted".split(" ")
const EVENTS = ["completed", "rejected", "failed", "cancelled", "retried"]

const DETECTORS: Detectors = {
  stored: {
    "commit under a closed lease": ({ call, exit }) =>
      call.op === "exchange" && call.changes.length > 0 && outcomeOf(exit) === "LeaseClosed",
    "commit with a stale token": (fact) => replyOf(fact)?.conflicts.some(({ fenced }) => fenced.length > 0),
    "revision conflict of a worker": (fact) => replyOf(fact)?.conflicts.some(({ fenced }) => fenced.length === 0),
    "conflict of a request": ({ call, exit }) =>
      call.op === "commit" &&
      Exit.isSuccess(exit) &&
      call.changes.some(({ runs }, index) => runs.length > 0 && !(exit.value as Array<boolean>)[index]),
    "lost reply fetched again": (fact) =>
      fact.call.op === "exchange" && fact.call.demands.length === 0 && replyOf(fact)?.claims.length,
    "claim in the second lane": (fact) =>
      fact.call.op === "exchange" && fact.call.lane === 1 && replyOf(fact)?.claims.length,
    "several runs in one commit": ({ call }) => call.op === "exchange" && call.changes.length > 1,
    "request of a dead process applied": ({ diffs, host }) => host.dead && diffs.length > 0
  },
  changed: {
    ...Object.fromEntries(OUTCOMES.map((name) => [`attempt ${name}`, attempt(({ outcome }) => outcome === name)])),
    ...Object.fromEntries(
      EVENTS.map((name) => [`run ${name}`, ({ entries }) => entries.some(({ event }) => event === name)])
    ),
    "both branches in one commit": ({ attempts }) => attempts.length > 1,
    "artifact reused": attempt(({ notes }) => notes?.artifactReused),
    "job claimed to run alone": ({ claimed }) => claimed.some(({ losses }) => losses >= 2),
    "exhausted by lost workers": attempt(({ outcome, reason }) => outcome === "exhausted" && reason === "worker_lost"),
    "handed back at shutdown": attempt(({ reason }) => reason === "worker_shutdown"),
    "handed back with a lapsed lease": attempt(({ reason }) => reason === "lease_lapsed"),
    "damaged input noticed": attempt(({ reason }) => reason === "input_damaged"),
    "result refused by the store": attempt(({ reason }) => reason === "result_not_stored"),
    "result dropped after a stop": attempt(({ notes, outcome }) => outcome === "cancelled" && notes?.outputBytes),
    "branch finished after a failure": ({ attempts, before }) =>
      before?.run.state === "failed" && attempts.some(({ outcome }) => outcome === "succeeded"),
    "replaced while running": ({ after, entries }) =>
      after.jobs.length > 0 && entries.some(({ event, reason }) => event === "cancelled" && reason === "replaced")
  },
  blobChanged: { "invalid artifact set aside": ({ key }, world) => world.blobs.setAside(key).length > 0 },
  began: {
    "two processes at work on one stage": (work, world) =>
      [...world.working].some((other) => other !== work && other.run === work.run && other.stage === work.stage),
    "notification sent again": ({ claim, notification }) => notification && (claim?.job.attempt ?? 0) > 1
  },
  ended: {
    "work interrupted by a stop": ({ end, run }, { database }) =>
      end?.how === "interrupted" && database.runs.get(run ?? "")?.run.state === "cancelled"
  },
  answered: {
    "duplicate submit": ({ exit }) => Exit.isSuccess(exit) && (exit.value as { created?: boolean })?.created === false,
    "key conflict": ({ exit }) => outcomeOf(exit) === "KeyConflict"
  },
  shown: {
    "notification in flight at a stop": ({ history }) => history.some(({ message }) => message?.includes("in flight"))
  }
}

const UPSETS = [
  "store outage",
  "move store clock",
  "damage input",
  "lose input",
  "damage artifact",
  "leave foreign artifact",
  "start with other blobs",
  "start with other database",
  "poison"
]

/** Everything that is counted. Enough histories reach each of them. */
export const COUNTED: ReadonlyArray<string> = [
  ...[...MISHAPS, ...UPSETS].map((name) => `fault: ${name}`),
  ...PORTS.flatMap((port) => faultsOf(port).map((how) => `fault: ${port.name} ${how}`)),
  ...Object.values(DETECTORS).flatMap(Object.keys),
  ...CHECKS.flatMap(({ situations = [] }) => situations),
  "mismatched process refused"
]

export const countSituations = (world: World): Observer =>
  Object.fromEntries(
    Object.entries(DETECTORS).map(([fact, detectors]) => {
      const list = Object.entries(detectors)
      const count = (seen: never) => {
        for (const [name, detect] of list) if (detect(seen, world)) world.count(name)
      }
      return [fact, count]
    })
  )
