import { describe, expect } from "@effect/vitest"
import { Discard, Job, Jobs, Retry, Workflow } from "docflow"
import { Effect, Schema } from "effect"
import { MEMORY_AND_SQL, use } from "./support/backends.js"
import { makeOperators } from "./support/operators.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"

const BEHAVIOUR = {
  completed: Effect.succeed(7),
  running: Effect.never,
  retrying: new Retry({ reason: "busy", message: "Try later." }),
  failed: new Discard({ fault: "environment", reason: "broken" }),
  rejected: new Discard({ fault: "input", reason: "nonsense" })
}
const task = Job.make("task", { args: Schema.String, output: Schema.Number, run: (how) => BEHAVIOUR[how] })
const unserved = Job.make("unserved", { args: Schema.Number, run: () => Effect.void })
const idsOf = ({ jobs }) => jobs.map(({ id }) => id)

describe.each(MEMORY_AND_SQL)("jobs on %s", (backend) => {
  const test = scenarios(
    Effect.map(Effect.flatMap(use[backend](), makeOperators), (given) => ({
      ...given,
      start: (job, input, options = {}) => Effect.map(given.engine.start(job, input, options), ({ run }) => run),
      reaches: (id, state) => until(given.jobs.show(id), (view) => view.state === state)
    }))
  )

  test("finds each run under its own state, and no other", function* ({ jobs, reaches, start, work }) {
    const ids = { queued: yield* start(unserved, 1), scheduled: yield* start(task, "completed", { delay: "1 hour" }) }
    for (const how of Object.keys(BEHAVIOUR)) ids[how] = yield* start(task, how)
    const cancelled = (yield* jobs.cancel(yield* start(unserved, 2))).id
    yield* work([task], { grace: 0 })
    for (const [state, id] of Object.entries({ ...ids, cancelled })) yield* reaches(id, state)
    for (const state of Jobs.State.literals) {
      expect(idsOf(yield* jobs.list({ state }))).toEqual([{ ...ids, cancelled }[state]])
    }
    expect((yield* jobs.list()).jobs.every(Schema.is(Jobs.View))).toBe(true)
    expect(yield* jobs.show(ids.scheduled)).toMatchObject({ attempts: 0, nextAttemptAt: "1970-01-01T01:00:00.000Z" })
    expect((yield* jobs.list({ state: "completed" })).jobs).toMatchObject([{ name: "task", output: 7, attempts: 1 }])
    expect((yield* jobs.list({ reason: "busy" })).jobs).toMatchObject([
      { state: "retrying", message: "Try later.", nextAttemptAt: expect.any(String) }
    ])
  })

  test("pages through sparse matches, each once", function* ({ engine, jobs }) {
    const starts = Array.from({ length: 30 }, (_, n) => ({ input: n, delay: n % 6 ? 1000 : 0, tags: [`t${n % 2}`] }))
    yield* engine.startMany(unserved, starts)
    const pages: Array<unknown> = []
    let cursor: string | undefined
    do {
      const page = yield* jobs.list({ state: "queued", limit: 2, cursor })
      pages.push(page.jobs.map(({ input }) => input))
      cursor = page.next
    } while (cursor)
    expect(pages).toEqual([[24, 18], [12, 6], [0]])
    expect(yield* jobs.list({ tag: "t1", name: "unserved", limit: 15 })).toMatchObject({ next: undefined })
    expect((yield* jobs.list({ tag: "t1" })).jobs).toHaveLength(15)
    expect((yield* jobs.list({ name: "task" })).jobs).toEqual([])
    for (const bad of [{ limit: 0 }, { state: "done" as never }, { tag: "\0" }]) {
      expect((yield* Effect.flip(jobs.list(bad)))._tag).toBe("InvalidInput")
    }
  })

  test.live("shows progress, fan-out counts and outputs", function* ({ jobs, reaches, start, work }) {
    const [first, last] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
    const flow = Workflow.make("flow", { input: Schema.Null })
      .stage("count", {
        output: Schema.String,
        run: ({ progress }) => Effect.as(Effect.zipRight(progress({ done: 1, total: 4 }), first.await), "three")
      })
      .fanOut("each", {
        after: ["count"],
        item: Schema.Number,
        items: () => Effect.succeed([1, 2, 3]),
        run: ({ item }) => (item === 3 ? last.await : Effect.void)
      })
    const id = yield* start(flow, null)
    yield* work([flow], { lease: "1 second" })
    expect(yield* until(jobs.show(id), ({ progress }) => progress)).toMatchObject({
      progress: { done: 1, total: 4 },
      stages: { count: { state: "running" }, each: { state: "waiting" } }
    })
    yield* first.open
    expect(yield* until(jobs.show(id), ({ stages }) => stages.each?.items?.done === 2)).toMatchObject({
      state: "running",
      stages: { each: { items: { total: 3, failed: 0 } } }
    })
    yield* last.open
    expect((yield* reaches(id, "completed")).output).toEqual({ count: "three", each: 3 })
  })

  test("retries and cancels on record, and says why it cannot", function* ({ jobs, reaches, start, work }) {
    const [failed, completed] = [yield* start(task, "failed"), yield* start(task, "completed")]
    yield* work([task])
    yield* Effect.all([reaches(failed, "failed"), reaches(completed, "completed")])
    yield* jobs.retry(failed, { actor: "ops" })
    yield* until(jobs.show(failed), ({ attempts, state }) => attempts === 2 && state === "failed")
    expect(yield* jobs.cancel(failed, { message: "Hopeless." })).toMatchObject({ state: "cancelled" })
    const history = yield* jobs.history(failed)
    expect(history.map(({ event }) => event).join(" ")).toBe("started attempt failed retried attempt failed cancelled")
    expect(history).toMatchObject({ 3: { actor: "ops" }, 6: { message: "Hopeless." } })
    expect(history.every(Schema.is(Jobs.Entry))).toBe(true)
    expect((yield* Effect.flip(jobs.retry(completed))).message).toBe(`Cannot retry ${completed}: it is completed.`)
    expect((yield* Effect.flip(jobs.cancel(completed))).message).toBe(`Cannot cancel ${completed}: it is completed.`)
  })

  test("keeps a tenant to its own runs", function* ({ forTenant, start }) {
    const own = yield* start(unserved, 1, { tenant: "a" })
    const others = [yield* start(unserved, 2, { tenant: "b" }), yield* start(unserved, 3)]
    const client = forTenant("a").jobs
    expect(idsOf(yield* client.list({ tenant: "b" }))).toEqual([own])
    for (const call of [client.show, client.history, client.cancel, client.retry]) {
      for (const id of others)
        expect((yield* Effect.flip<unknown, { _tag: string }, never>(call(id)))._tag).toBe("NotFound")
    }
    expect((yield* Effect.flip(forTenant(undefined as never).jobs.list()))._tag).toBe("InvalidInput")
    expect(yield* client.cancel(own)).toMatchObject({ state: "cancelled" })
  })

  test("leaves documents' runs alone, whatever their workflow's name", function* ({ engine, jobs }) {
    const invoices = Workflow.make("invoices", { input: Schema.Null }).stage("a", { run: () => Effect.void })
    const { guard, run } = yield* engine.begin(invoices, null, { id: "r", subject: { kind: "document", id: "doc_1" } })
    yield* engine.transact(() => Effect.succeed({ change: { guard, runs: [run] }, value: undefined }))
    expect((yield* jobs.list()).jobs).toEqual([])
    expect((yield* Effect.flip(jobs.cancel("r"))).message).toBe("r is not a job, but a run of the document doc_1.")
    expect((yield* engine.get("r")).run.state).toBe("active")
  })
})
