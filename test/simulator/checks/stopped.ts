import type { Document, History } from "docflow"
import * as Exit from "effect/Exit"
import { LEASE_MS } from "../history.js"
import { senderOf } from "../ports/notifier.js"
import { type Check, documentRuns, inputOf, isStopped, label } from "./check.js"

/** A worker hears of a stop at its next renewal at the latest. */
const NOTICE_MS = LEASE_MS / 2

/** A send that had timed out before the stop can still land after it. It is on record as a failure, with its key. */
const admitsSending = (entry: History.Entry) =>
  /in flight/.test(`${entry.message}`) ||
  (entry.event === "attempt" &&
    entry.notes?.notification !== undefined &&
    /temporary_failure|exhausted/.test(entry.outcome))

export const stopped: Check = {
  guarantee: "5 stopped means stopped",
  watch: (world, demand) => {
    const stoppedAt = new Map<string | undefined, number>()
    const arrivedAfterStop = new Set<string | undefined>()
    return {
      changed: ({ after, before, claimed }) => {
        const { id, state } = after.run
        if (before && (isStopped(before) || before.run.state === "completed")) {
          demand(state === before.run.state, () => `${id} was ${before.run.state}, and is now ${state}.`)
          const more = Object.keys(after.results).filter((stage) => !(stage in before.results))
          demand(more.length === 0, () => `${more} committed a result after its run was ${state}.`)
        }
        if (!isStopped(after)) return
        if (!stoppedAt.has(id)) stoppedAt.set(id, world.timeline.now)
        for (const job of claimed) demand(false, () => `${label(job)} was claimed after its run was ${state}.`)
        for (const job of after.jobs) demand(job.worker, () => `${job.stage} is still queued, in a ${state} run.`)
      },
      stored: ({ call }) => {
        if (call.op !== "commit") return
        for (const { input, run } of documentRuns(world)) {
          const goesOn = run.state === "active" || run.state === "failed"
          const current = world.database.documents.some((record) => record.run === run.id)
          demand(current || !goesOn, () => `${input.document} v${input.version} was replaced, and is ${run.state}.`)
        }
      },
      answered: ({ exit, request }) => {
        if (request.do !== "cancel" || Exit.isFailure(exit) || exit.value === undefined) return
        const { document, run } = exit.value as Document.Document
        const state = world.database.runs.get(run)?.run.state
        demand(state === "cancelled", () => `The cancel of ${document} succeeded, and it is ${state}.`)
      },
      tick: () => {
        for (const { host, run, stage, startedAt } of world.working) {
          const since = stoppedAt.get(run)
          if (since === undefined) continue
          const from = Math.max(since, startedAt, host.troubledUntil ?? 0, world.outage?.until ?? 0)
          demand(world.timeline.now < from + NOTICE_MS, () => `${host.name} goes on with ${stage} of a stopped run.`)
        }
      },
      arrived: ({ key }) => {
        const { run } = senderOf(world, key)
        if (stoppedAt.has(run)) arrivedAfterStop.add(run)
      },
      shown: ({ history, status }) => {
        for (const id of arrivedAfterStop) {
          const run = world.database.runs.get(id ?? "")?.run
          const input = run && inputOf(run)
          if (input?.document !== status.document) continue
          const told = history.some((entry) => entry.inputVersion === input.version && admitsSending(entry))
          demand(told, () => `A notification of ${input.document} arrived after the stop, and its history is silent.`)
        }
      }
    }
  }
}
