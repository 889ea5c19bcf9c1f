import type { Engine, Model } from "docflow"
import * as Exit from "effect/Exit"
import { SNOOZE_MS } from "../history.js"
import type { RunDiff, StoredRun } from "../world/facts.js"
import { type Check, isHook, isStopped, label, lastAttempts, orderOf } from "./check.js"

/** The least that a retry waits: the first delay, less all its jitter. */
const MIN_BACKOFF_MS = 160

const countedFailures = ({ after, attempts, before }: RunDiff) =>
  attempts.flatMap(({ attempt, item, job, outcome, reason, retryInMs, stage }) => {
    const final = outcome === "exhausted" || outcome === "discarded"
    const ranAlone = before?.jobs.some(({ id, losses }) => id === job && losses >= 2)
    const counts =
      final || outcome === "temporary_failure" || (outcome === "worker_lost" && ranAlone && retryInMs !== undefined)
    return counts ? [[after.run.id, stage, item, attempt, reason, final].join(" ")] : []
  })

const reportedFailure = ({ after }: RunDiff) => {
  const { attempt, final, item, reason, run, stage } = after.run.input as Model.Failure
  return [run, stage, item, attempt, reason, final].join(" ")
}

export const failureHooks: Check = {
  guarantee: "hooks run once for each failure",
  situations: ["failure hook started"],
  watch: (world, demand) => ({
    stored: ({ diffs }) => {
      const due = diffs.flatMap((diff) => (orderOf(diff.after.run) ? countedFailures(diff) : [])).sort()
      const started = diffs.flatMap((diff) => (isHook(diff.after.run) && !diff.before ? reportedFailure(diff) : []))
      demand(`${due}` === `${started.sort()}`, () => `The failures [${due}] started hooks for [${started}].`)
      if (started.length > 0) world.count("failure hook started")
    }
  })
}

export const startedOnce: Check = {
  guarantee: "starts are durable and made once",
  situations: ["several jobs started at once"],
  watch: (world, demand) => {
    const runs = new Map<string, string>()
    return {
      changed: ({ after: { run }, before }) => {
        const order = orderOf(run)
        if (before || order === undefined || order.name === "cron") return
        demand(!runs.has(order.name), () => `${order.name} was started twice.`)
        demand(run.tenant === order.tenant, () => `${order.name} was started for the tenant ${run.tenant}.`)
        runs.set(order.name, run.id)
      },
      answered: ({ exit, request }) => {
        if (request.do !== "enqueue" || Exit.isFailure(exit)) return
        if (request.orders.length > 1) world.count("several jobs started at once")
        request.orders.forEach(({ name, unique }, index) => {
          const { created, run } = (exit.value as Array<Engine.Started>)[index] ?? {}
          const truthful = created ? runs.get(name) === run : unique && !runs.has(name)
          demand(truthful, () => `The start of ${name} answered ${run}, created ${created}; it has ${runs.get(name)}.`)
        })
      }
    }
  }
}

export const notBeforeDue: Check = {
  guarantee: "due jobs only are claimed",
  situations: ["delayed job claimed"],
  watch: (world, demand) => {
    /** By run, stage and item. */
    const dueAt = new Map<string, number>()
    return {
      changed: ({ after: { createdAt, run }, claimed, entries }) => {
        const now = world.storeNow()
        for (const entry of entries) {
          const stage = `${run.id} ${entry.stage} `
          if (entry.event === "retried") for (const key of dueAt.keys()) if (key.startsWith(stage)) dueAt.delete(key)
          if (entry.event !== "attempt") continue
          const waitMs = entry.outcome === "snoozed" ? SNOOZE_MS : MIN_BACKOFF_MS
          if (/snoozed|temporary_failure/.test(entry.outcome)) dueAt.set(stage + entry.item, now + waitMs)
        }
        for (const job of claimed) {
          const key = `${run.id} ${job.stage} ${job.item?.number}`
          const isFirst = job.attempt === 1 && job.item === undefined && job.stage !== "sum"
          const delayMs = isFirst ? orderOf(run)?.delay : undefined
          const earlyMs = (delayMs ? createdAt + delayMs : (dueAt.get(key) ?? now)) - now
          dueAt.delete(key)
          demand(earlyMs <= 0, () => `${label(job)} of ${run.id} was claimed ${earlyMs} ms early.`)
          if (delayMs) world.count("delayed job claimed")
        }
      }
    }
  }
}

const givenUp = (stored: StoredRun) =>
  lastAttempts(stored).filter(({ entry, retried }) => !retried && /exhausted|discarded/.test(entry.outcome))

/** A job's state follows from its attempts, and what has succeeded or been given up is left alone. */
export const jobsEndRightly: Check = {
  guarantee: "states of jobs follow from their attempts",
  watch: (world, demand) => ({
    changed: ({ after, before, claimed, entries }) => {
      const { id, state, workflow } = after.run
      for (const job of claimed) {
        const isOwn = ({ item, stage }: Model.AttemptEntry) => stage === job.stage && item === job.item?.number
        const done = lastAttempts(after).some(({ entry }) => isOwn(entry) && entry.outcome === "succeeded")
        demand(!done, () => `${label(job)} of ${id} was claimed after it had succeeded.`)
        const dead = givenUp(after).some(({ entry }) => isOwn(entry))
        demand(!dead, () => `${label(job)} of ${id} had failed, and was claimed without a retry.`)
      }
      if (entries.length === 0 || isStopped(before)) return
      const has = (outcome: string, reason: string) =>
        entries.some((entry) => entry.event === "attempt" && entry.outcome === outcome && entry.reason === reason)
      const stops = has("discarded", "task_bad_input") || has("cancelled", "task_cancel")
      demand(!stops || isStopped(after), () => `${id} stopped itself, and is ${state}.`)
      if (isStopped(after)) return
      const last = workflow === "batch" ? "sum" : "run"
      // A hook returns nothing, and so has no result.
      const isDone =
        after.run.stages.length === 1
          ? after.ledger.some((entry) => entry.outcome === "succeeded")
          : last in after.results
      const due = isDone ? "completed" : givenUp(after).length > 0 ? "failed" : "active"
      demand(state === due, () => `${id} is ${state}, and should be ${due}.`)
    },
    redriven: () => {
      for (const { run } of world.database.runs.values()) {
        demand(run.state !== "failed", () => `${run.id} is still failed (${run.reason}) after a retry.`)
      }
    }
  })
}
