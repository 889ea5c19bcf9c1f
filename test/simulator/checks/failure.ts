import type { StoredRun } from "../world/facts.js"
import { attemptsOf, type Check, graphOf, inputOf, isStaleNews, isStopped } from "./check.js"

/** The stages whose last attempt gave up, and that have no new job. */
const givenUp = (stored: StoredRun) =>
  graphOf(stored.run)
    .map(([stage]) => stage)
    .filter((stage) => !stored.jobs.some((job) => job.stage === stage))
    .filter((stage) => /exhausted|discarded/.test(`${attemptsOf(stored, stage).at(-1)?.outcome}`))

export const failureIsVisible: Check = {
  guarantee: "9 failure is visible",
  watch: (world, demand) => ({
    changed: ({ after, attempts, before, call, entries }) => {
      if (isStopped(after) || entries.length === 0) return
      const { id, reason, state } = after.run
      const dead = givenUp(after)
      demand(dead.length > 0 === (state === "failed"), () => `${id} is ${state}, and has given up on [${dead}].`)
      demand(state !== "failed" || reason, () => `${id} failed without a reason.`)
      const letters = entries.filter(({ event }) => event === "failed").length
      const due = Number(state === "failed" && before?.run.state !== "failed")
      demand(letters === due, () => `${id} got ${letters} dead letters, and should have got ${due}.`)
      for (const { id: job, stage } of before?.jobs ?? []) {
        const goesOn = after.jobs.some((other) => other.id === job) || attempts.some((entry) => entry.job === job)
        demand(goesOn, () => `${stage} of ${id} was dropped because another stage failed.`)
      }
      for (const { outcome, stage } of attempts) {
        demand(!/cancelled|duplicate/.test(outcome), () => `The work of ${stage} was thrown away, in a ${state} run.`)
      }
      const revived = before ? givenUp(before).filter((stage) => !dead.includes(stage)) : []
      demand(revived.length === 0 || call.op === "commit", () => `A worker revived ${revived} of ${id}.`)
    },
    shown: ({ listedAsFailed, status: { document, reason, run, state } }) => {
      const stored = world.database.runs.get(run)?.run
      demand(state === stored?.state && reason === stored.reason, () => `${document} is wrongly shown as ${state}.`)
      demand(listedAsFailed === (state === "failed"), () => `The list of failures is wrong about ${document}.`)
    },
    redriven: () => {
      for (const { run } of world.database.runs.values()) {
        const hopeless = world.tampered.has(inputOf(run)?.blob ?? "") || isStaleNews(world, run)
        demand(run.state !== "failed" || hopeless, () => `${run.id} is still failed (${run.reason}) after a retry.`)
      }
    }
  })
}
