import { type Event, Model, type RetryPolicy, Rules, Workflow } from "docflow"
import { Effect, FastCheck as fc, Schema } from "effect"
import { describe, expect, it } from "vitest"

const run = () => Effect.void
const onStop = Workflow.make("alarm", { input: Model.Stopped }).stage("ring", { run })
const diamond = (retry: RetryPolicy.Options = {}) =>
  Workflow.make("flow", { input: Schema.Null, onStop })
    .stage("top", { retry, run })
    .stage("left", { after: ["top"], queue: "slow", retry, run })
    .stage("right", { after: ["top"], retry, run })
    .stage("join", { after: ["left", "right"], retry, run }).plan

const OK = { _tag: "Success", output: 1 } as const
const RETRY = { _tag: "Retry", reason: "flaky" } as const
const BROKEN = { _tag: "Discard", fault: "environment", reason: "broken" } as const
const CORRUPT = { _tag: "Discard", fault: "input", reason: "corrupt" } as const
const LOST = { _tag: "Lost" } as const
const HANDED_BACK = { _tag: "Interrupted", reason: "worker_shutdown" } as const
const CANCEL = { _tag: "Cancel", reason: "unwanted" } as const
const REDRIVE = { _tag: "Retry" } as const
const snooze = (delayMs: number) => ({ _tag: "Snooze", reason: "later", delayMs }) as const

/** One run, whose jobs are all taken to be claimed, and what the last decision about it was. */
const play = (retry?: RetryPolicy.Options) => {
  const plan = diamond(retry)
  const jobs = new Map<string, Model.Job>()
  let nextJob = 1
  let current: Model.Run
  const apply = ([change, ...spawned]: Rules.Decision) => {
    current = change.run
    for (const { again, job: id } of change.settlements) {
      const job = [...jobs.values()].find((one) => one.id === id)
      if (job && again) jobs.set(job.stage, { ...job, ...again, attempt: job.attempt + 1 })
      else if (job) jobs.delete(job.stage)
    }
    for (const { attempt, stage } of change.jobs) {
      jobs.set(stage, { id: nextJob++, stage, attempt: attempt + 1, failures: 0, losses: 0, snoozedMs: 0, at: 5 })
    }
    const [entry] = change.ledger
    const queued = change.jobs.map(({ stage }) => stage)
    return { ...change, spawned, queued, state: current.state, entry, again: change.settlements[0]?.again }
  }
  const ended = (stage: string, ending: Event.Ending, more?: object) =>
    ({ _tag: "AttemptEnded", job: jobs.get(stage), ending, chance: 0, ...more }) as Event.AttemptEnded
  const decide = (...events: Array<Event.Event>) => apply(Rules.decide(plan, current, ...events))
  const seed = { id: "r", input: null, tenant: "acme", subject: { kind: "note", id: "n" } }
  return {
    jobs,
    ended,
    decide,
    begun: apply([Rules.begin(plan, seed)]),
    end: (stage: string, ending: Event.Ending, more?: object) => decide(ended(stage, ending, more)),
    objection: (command: Event.Command) => Rules.objection(current, command),
    states: () => current.stages.map(({ state }) => state).join(" ")
  }
}

const branching = (retry?: RetryPolicy.Options) => {
  const game = play(retry)
  game.end("top", OK)
  return game
}

describe("success", () => {
  it("begins with the stages that wait for nothing", () => {
    const jobs = [{ stage: "top", kind: "flow/top", queue: "default", attempt: 0 }]
    expect(play().begun).toMatchObject({ expected: 0, run: { revision: 1 }, jobs, ledger: [{ event: "started" }] })
  })

  it("puts the result, the record and the successors in one change", () => {
    expect(play().end("top", OK, { durationMs: 7, notes: { size: 3 } })).toMatchObject({
      ...{ expected: 1, run: { revision: 2 }, stop: false, spawned: [], again: undefined },
      settlements: [{ job: 1, attempt: 1 }],
      results: [{ stage: "top", attempt: 1, output: 1 }],
      jobs: [{ stage: "left", queue: "slow" }, { stage: "right" }],
      ledger: [{ event: "attempt", outcome: "succeeded", startedAt: 5, durationMs: 7, notes: { size: 3 } }]
    })
  })

  it("starts a join once, whether its branches end apart or together", () => {
    const apart = branching()
    expect([apart.end("right", OK).queued, apart.end("left", OK).queued]).toEqual([[], ["join"]])
    expect(apart.end("join", OK)).toMatchObject({ state: "completed", ledger: [{}, { event: "completed" }] })
    const { decide, ended } = branching()
    expect(decide(ended("left", OK), ended("right", OK))).toMatchObject({ queued: ["join"], results: [{}, {}] })
  })

  it("is not repeated, and not undone, by a second job of the stage", () => {
    const { decide, ended, states } = play()
    const first = ended("top", OK)
    decide(first)
    for (const ending of [OK, CORRUPT, RETRY]) {
      const change = decide({ ...first, job: { ...first.job, id: 99 }, ending })
      expect(change).toMatchObject({ entry: { outcome: "duplicate" }, results: [], jobs: [], again: undefined })
    }
    expect(states()).toBe("succeeded pending pending waiting")
  })
})

describe("the retry budget", () => {
  it("backs off with jitter, and then is exhausted", () => {
    const { end } = play({ maxAttempts: 3 })
    expect(end("top", RETRY)).toMatchObject({ again: { failures: 1, delayMs: 1000 }, entry: { retryInMs: 1000 } })
    expect(end("top", RETRY, { chance: 0.5 }).again).toMatchObject({ failures: 2, delayMs: 1800 })
    expect(end("top", RETRY)).toMatchObject({
      ...{ again: undefined, run: { state: "failed", reason: "flaky" } },
      ledger: [
        { outcome: "exhausted", attempt: 3 },
        { event: "failed", stage: "top" }
      ]
    })
  })

  it("is not used by snoozes or shutdowns", () => {
    const { end } = play({ maxAttempts: 1 })
    expect(end("top", snooze(5000))).toMatchObject({ again: { failures: 0, delayMs: 5000, snoozedMs: 5000 } })
    expect(end("top", HANDED_BACK)).toMatchObject({ again: { failures: 0, losses: 0, delayMs: 0, snoozedMs: 5000 } })
  })

  it("bounds snoozes, even those of no length or of no end", () => {
    const outcomes = (delays: Array<number>) => {
      const { end } = play({ maxSnooze: "3 seconds" })
      return delays.map((delayMs) => end("top", snooze(delayMs)).entry.outcome)
    }
    expect(outcomes([3000, 1])).toEqual(["snoozed", "exhausted"])
    expect(outcomes([0, 0, 0, 0])).toEqual(["snoozed", "snoozed", "snoozed", "exhausted"])
    expect(outcomes([Number.POSITIVE_INFINITY])).toEqual(["exhausted"])
  })

  it("counts only the workers that a job loses while it runs alone", () => {
    const { end } = play({ maxAttempts: 2 })
    expect(end("top", LOST).again).toMatchObject({ failures: 0, losses: 1, delayMs: 0, alone: false })
    expect(end("top", LOST).again).toMatchObject({ failures: 0, losses: 2, delayMs: 0, alone: true })
    expect(end("top", HANDED_BACK).again).toMatchObject({ failures: 0, alone: true })
    expect(end("top", LOST).again).toMatchObject({ failures: 1, delayMs: 1000, alone: true })
    expect(end("top", LOST)).toMatchObject({ entry: { outcome: "exhausted" }, run: { reason: "worker_lost" } })
  })
})

describe("a stop", () => {
  it.each([
    ["rejected", (game) => game.end("left", CORRUPT)],
    ["cancelled", (game) => game.end("left", CANCEL)],
    ["cancelled", (game) => game.decide(CANCEL)]
  ])("as %s ends the other branch, whatever that achieves", (state, stop) => {
    for (const ending of [OK, RETRY, CORRUPT, LOST]) {
      const game = branching()
      expect(stop(game)).toMatchObject({ state, stop: true, jobs: [] })
      expect(game.end("right", ending)).toMatchObject({
        ...{ state, results: [], jobs: [], again: undefined, spawned: [] },
        ledger: [{ outcome: ending === LOST ? "worker_lost" : "cancelled" }]
      })
      expect(game.objection(REDRIVE)).toContain(state)
    }
  })

  it("withdraws the successors of the same decision", () => {
    const { decide, ended } = play()
    expect(decide(ended("top", OK), CANCEL)).toMatchObject({ jobs: [], results: [{ stage: "top" }] })
  })

  it("starts the onStop workflow in the same decision, under a new id each time", () => {
    const game = play()
    const [failed] = game.end("top", BROKEN).spawned
    const input = { run: "r", state: "failed", reason: "broken" }
    expect(failed).toMatchObject({ run: { input, tenant: "acme", subject: { id: "n" } }, jobs: [{ stage: "ring" }] })
    game.decide(REDRIVE)
    const later = [...game.end("top", BROKEN).spawned, ...game.decide(CANCEL).spawned]
    expect(new Set([failed, ...later].map((change) => change.run.id)).size).toBe(3)
  })

  it("stores text that is bounded and fit for Postgres", () => {
    const { entry } = play().end("top", { ...BROKEN, reason: "a\0\ud800", message: "\u{1f4c4}".repeat(5000) })
    expect([entry.reason, entry.message.length, entry.message.isWellFormed()]).toEqual(["a\uFFFD", 2000, true])
  })
})

describe("a failure", () => {
  it("lets the other branch finish, and a retry redoes only what failed", () => {
    const game = branching()
    expect(game.end("left", BROKEN)).toMatchObject({ state: "failed", stop: false })
    expect(game.end("right", OK)).toMatchObject({ state: "failed", results: [{ stage: "right" }], jobs: [] })
    expect(game.decide({ ...REDRIVE, actor: "ops" })).toMatchObject({
      ...{ run: { state: "active", reason: undefined }, jobs: [{ stage: "left", attempt: 1 }] },
      ledger: [{ event: "retried", stage: "left", actor: "ops" }]
    })
    expect(game.end("left", OK).queued).toEqual(["join"])
  })

  it("of both branches is announced once, and lasts until both are retried", () => {
    const game = branching()
    game.end("left", BROKEN)
    expect(game.end("right", { ...BROKEN, reason: "other" })).toMatchObject({ run: { reason: "broken" }, spawned: [] })
    const half = game.decide({ ...REDRIVE, stage: "left" })
    expect(half).toMatchObject({ run: { state: "failed", reason: "other" }, queued: ["left"] })
    game.end("left", OK)
    expect(game.decide(REDRIVE)).toMatchObject({ state: "active", queued: ["right"] })
  })

  it("gives way to a rejection", () => {
    const game = branching()
    game.end("left", BROKEN)
    expect(game.end("right", CORRUPT).run).toMatchObject({ state: "rejected", reason: "corrupt" })
  })

  it("is all that a retry applies to, besides a stage that is backing off", () => {
    const game = branching()
    expect(game.objection(REDRIVE)).toBe("none of its stages has failed")
    expect(game.decide(REDRIVE)).toMatchObject({ jobs: [], hurry: [], ledger: [] })
    game.end("left", RETRY)
    expect(game.objection({ ...REDRIVE, stage: "right" })).toBe("its right stage has not failed")
    expect(game.decide(REDRIVE)).toMatchObject({ jobs: [], hurry: ["left"] })
  })
})

it("under any events: one result a stage, nothing after a stop, and no pending stage without a job", () => {
  const endings = [OK, OK, OK, OK, RETRY, RETRY, BROKEN, LOST, HANDED_BACK, snooze(0), CORRUPT]
  const step = fc.oneof(
    { weight: 12, arbitrary: fc.tuple(fc.nat(1), fc.constantFrom(...endings)) },
    { weight: 3, arbitrary: fc.constantFrom(REDRIVE, REDRIVE, REDRIVE, CANCEL) }
  )
  const property = fc.property(fc.array(step, { minLength: 10, maxLength: 30 }), (steps) => {
    const game = play({ maxAttempts: 2 })
    const results: Array<string> = []
    let stopped = false
    for (const one of steps) {
      const stage = Array.isArray(one) ? [...game.jobs.keys()].at(-one[0]) : undefined
      if (Array.isArray(one) && stage === undefined) continue
      const change = stage ? game.end(stage, one[1]) : game.decide(one)
      if (stopped) expect([change.results, change.jobs, change.again]).toEqual([[], [], undefined])
      stopped ||= change.stop
      results.push(...change.results.map((result) => result.stage))
      const named = (wanted: string) =>
        change.run.stages.filter(({ state }) => state === wanted).map(({ name }) => name)
      expect(results.toSorted()).toEqual(named("succeeded").sort())
      expect(named("pending").sort()).toEqual(stopped ? [] : [...game.jobs.keys()].sort())
      if (change.state === "active") expect(game.jobs.size).toBeGreaterThan(0)
    }
  })
  fc.assert(property, { seed: 1, numRuns: 200 })
})
