import { isDeepStrictEqual } from "node:util"
import type { Model } from "docflow"
import { DEADLINE_MS, MAX_SNOOZE_MS, SNOOZE_MS } from "../history.js"
import { VERDICTS } from "../ports/converter.js"
import type { Work } from "../world/facts.js"
import type { World } from "../world/world.js"
import { attemptsOf, type Check, type Demand, isHook, isStopped, label } from "./check.js"

const GUARANTEE = "8 every execution is on record"
/** Failure hooks have the default policy. */
const HOOK_ATTEMPTS = 5
const CONVERTING = ["validate", "preview", "metadata"]
const SNOOZES = ["receiver_rate_limited", "task_snooze", "task_hold_queue", "task_hold_tenant"]
const FAILURES = ["temporary_failure", "exhausted", "discarded", "snoozed"]
/** Stages that succeed only by calling out. The others can reuse an artifact, or call nothing. */
const CALLING = ["validate", "notify", "left", "right", "further", "join", "scan", "each", "sum"]

/** Whether anything happened that could make an attempt fail for this reason. */
const hasCause = ({ tampered, troubles }: World, { reason = "" }: Model.AttemptEntry, work: Work | undefined) => {
  if (reason === "worker_lost" || reason === work?.end?.how) return true
  if (reason === "deadline_exceeded") return (work?.end?.awakeMs ?? DEADLINE_MS) >= DEADLINE_MS
  if (reason === "input_damaged" || reason === "blob_damaged") return tampered.size > 0
  if (reason === "result_not_stored") return troubles.has("refused")
  if (reason === "store_unavailable") return ["unavailable", "busy", "refused"].some((name) => troubles.has(name))
  return /^(blob|disk)/.test(reason) && troubles.has(reason)
}

const demandTruth = (world: World, demand: Demand, entry: Model.AttemptEntry) => {
  const { durationMs, notes, outcome, reason, stage } = entry
  const [work] = world.claimOf(entry.job, entry.attempt)?.works ?? []
  const how = work?.end?.how
  const untrue = () => `${label(entry)} is on record as ${outcome} (${reason}), and its work ended as ${how}.`
  if (FAILURES.includes(outcome)) demand(hasCause(world, entry, work), untrue)
  if (outcome === "succeeded") demand(how === "ok" || (!work && !CALLING.includes(stage)), untrue)
  if (outcome === "succeeded" && (stage === "preview" || stage === "metadata")) {
    demand(Number(notes?.outputBytes) > 0, () => `${label(entry)} has no output size on record.`)
  }
  if (work === undefined || reason === "worker_lost") return
  demand(how !== undefined && durationMs !== undefined, () => `${label(entry)} was recorded before its work ended.`)
  if (SNOOZES.includes(`${how}`)) demand(outcome !== "temporary_failure", untrue)
  if (VERDICTS.includes(`${how}`) && reason === how) demand(outcome === "discarded" || outcome === "cancelled", untrue)
  if (!CONVERTING.includes(stage) || how === "defect") return
  const exit = how === "interrupted" ? "killed" : (work.end?.converterExit ?? "ok")
  // An interruption can fall between the converter's answer and the note of it.
  const cutShort = outcome === "cancelled" || outcome === "interrupted"
  demand(
    cutShort ? how !== "interrupted" || notes?.converterExit === exit : notes?.converterExit === exit,
    () => `${label(entry)} lacks the exit class ${exit}.`
  )
}

/** Each claim ends in one entry, which says what really happened. */
export const onRecord: Check = {
  guarantee: GUARANTEE,
  watch: (world, demand) => ({
    began: ({ claim, host, stage }) => {
      demand(claim, () => `${host.name} ran ${stage} without a claim.`)
      demand(claim?.works.length === 1, () => `${host.name} ran ${stage} twice on one claim.`)
    },
    changed: ({ after, attempts, before, claimed }) => {
      if (before && before.ledger !== after.ledger) {
        const kept = isDeepStrictEqual(after.ledger.slice(0, before.ledger.length), before.ledger)
        demand(kept, () => `The ledger of ${after.run.id} was rewritten.`)
      }
      for (const job of before?.jobs ?? []) {
        const held = after.jobs.some(({ attempt, id, worker }) => id === job.id && attempt === job.attempt && worker)
        const entries = attempts.filter((entry) => entry.job === job.id && entry.attempt === job.attempt).length
        const due = Number(job.worker !== undefined && !held)
        demand(entries === due, () => `${label(job)} got ${entries} entries, and should have got ${due}.`)
      }
      for (const job of claimed) {
        const ended = attemptsOf(after, job.stage).filter(({ item }) => item === job.item?.number).length
        demand(job.attempt === ended + 1, () => `${label(job)} follows ${ended} attempts.`)
        const queued = before?.jobs.find(({ id, worker }) => id === job.id && worker === undefined)
        demand((queued?.at ?? 0) <= world.storeNow(), () => `${label(job)} was claimed before it was due.`)
      }
      for (const entry of attempts) demandTruth(world, demand, entry)
    },
    redriven: () => demand(world.database.isMirrored(), () => "A run changed in a call that did not concern it.")
  })
}

/** The stage that removes a cancelled version's artifacts keeps its own policy. */
const DISCARD_ATTEMPTS = 12

/** Only failures use the retry budget, and lost workers only once the job runs alone. */
export const budget: Check = {
  guarantee: GUARANTEE,
  watch: (world, demand) => {
    const { maxAttempts } = world.history.setup
    const spent = new Map<number | undefined, { failures: number; losses: number; snoozes: number }>()
    const isAlone = ({ claim }: Work) => (claim?.job.losses ?? 0) >= 2
    return {
      changed: ({ after, attempts }) => {
        for (const entry of isStopped(after) ? [] : attempts) {
          const job = spent.get(entry.job) ?? { failures: 0, losses: 0, snoozes: 0 }
          spent.set(entry.job, job)
          const { outcome, reason = "" } = entry
          if (SNOOZES.includes(reason)) job.snoozes++
          else if (reason === "worker_lost") job.failures += Number(job.losses++ >= 2)
          else if (outcome === "temporary_failure" || outcome === "exhausted") job.failures++
          const allowed = entry.stage === "discard" ? DISCARD_ATTEMPTS : isHook(after.run) ? HOOK_ATTEMPTS : maxAttempts
          const usedUp = job.failures >= allowed || job.snoozes * SNOOZE_MS > MAX_SNOOZE_MS
          demand(
            usedUp === (outcome === "exhausted"),
            () => `${label(entry)} is ${outcome} after ${JSON.stringify(job)}.`
          )
          // A failed item keeps its job, which a retry gives a fresh budget.
          if (outcome === "exhausted" || outcome === "discarded") spent.delete(entry.job)
        }
        for (const job of isStopped(after) ? [] : after.jobs) {
          const { failures = 0, losses = 0 } = spent.get(job.id) ?? {}
          const charged = () => `${job.stage} is charged ${job.failures} failures and ${job.losses} losses`
          demand(
            job.failures === failures && job.losses === losses,
            () => `${charged()}, not ${failures} and ${losses}.`
          )
        }
      },
      began: ({ host }) => {
        const together = [...world.working].filter((work) => work.host === host)
        demand(together.length === 1 || !together.some(isAlone), () => `A job that must run alone shares ${host.name}.`)
      }
    }
  }
}
