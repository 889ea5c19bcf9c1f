import { describe, expect } from "@effect/vitest"
import { Discard, Job, Reader, Retry, Store, Telemetry, Workflow } from "docflow"
import { Effect, Metric, Option, Schema, TestClock } from "effect"
import { makeListener, sample } from "../../../test/support/telemetry.js"
import { eventually, until } from "../../../test/support/time.js"
import { test } from "./support.js"

// The registry is the process's, so each test has a workflow of its own.
const flow = (name: string, run, retry = {}) =>
  Workflow.make(name, { input: Schema.Number }).stage("a", { queue: name, retry, run })
const labels = (name: string, more = "") => `{workflow="${name}",stage="a",queue="${name}"${more}}`
const scrape = (reader: Reader.Service) => Effect.provideService(Telemetry.prometheus, Reader.Reader, reader)
const broken = new Discard({ fault: "environment", reason: "no_disk", message: "private words" })

describe("metrics", () => {
  test("give a job's delay from when it fell due, its run time and its outcome", function* ({ engine, reader, work }) {
    let began = false
    const timed = flow("timed", () => {
      began = true
      return Effect.sleep("2 seconds")
    })
    const { run } = yield* engine.start(timed, 0, { delay: "1 minute", tenant: "acme" })
    yield* TestClock.adjust("67 seconds")
    const waiting = yield* scrape(reader)
    expect(sample(waiting, 'docflow_queue_jobs{queue="timed",state="due"}')).toBe(1)
    expect(sample(waiting, 'docflow_queue_wait_seconds{queue="timed"}')).toBe(7)

    yield* work(timed)
    yield* eventually(() => began)
    yield* TestClock.adjust("2 seconds")
    yield* engine.wait(run)
    const text = yield* until(scrape(reader), (all) => all.includes('{workflow="timed",state="completed"} 1'))
    expect(
      [
        `docflow_queue_delay_seconds_sum${labels("timed")}`,
        `docflow_attempt_duration_seconds_sum${labels("timed")}`,
        `docflow_attempt_duration_seconds_bucket${labels("timed", ',le="1"')}`,
        `docflow_attempt_duration_seconds_bucket${labels("timed", ',le="+Inf"')}`,
        `docflow_attempts_total${labels("timed", ',outcome="succeeded"')}`,
        'docflow_queue_jobs{queue="timed",state="due"}'
      ].map((series) => sample(text, series))
    ).toEqual([7, 2, 0, 1, 1, 0])
    expect(text).not.toMatch(new RegExp(`acme|${run}`))
  })

  test("count an outcome only once it has committed, however often it is sent", function* ({ open, reader }) {
    const counted = flow("counted", () => Effect.void)
    const series = `docflow_attempts_total${labels("counted", ',outcome="succeeded"')}`
    const seen: Array<number | undefined> = []
    const lost = new Store.StoreError({ reason: "unavailable", message: "connection reset" })
    // The first commit never arrives, and the reply to the second is lost.
    const { start, work } = yield* open((store) => ({
      ...store,
      exchange: (request) =>
        request.changes.length === 0
          ? store.exchange(request)
          : Effect.flatMap(scrape(reader), (text) =>
              seen.push(sample(text, series)) === 1 ? lost : Effect.zipRight(store.exchange(request), lost)
            )
    }))
    yield* start(counted)
    yield* work(counted)
    const text = yield* until(Effect.zipRight(TestClock.adjust(200), scrape(reader)), (all) => sample(all, series))
    expect([seen, sample(text, series)]).toEqual([[undefined, undefined], 1])
  })

  test("hold the open dead letters, and say when they cannot be read", function* ({ engine, reader, start, work }) {
    const failing = flow("failing", () => broken)
    const runs = [yield* start(failing), yield* start(failing)]
    yield* work(failing)
    yield* Effect.forEach(runs, engine.wait)
    const gauges = (source: Reader.Service) =>
      Effect.map(scrape(source), (text) =>
        ['docflow_dead_letters{workflow="failing"}', "docflow_database_up"].map((series) => sample(text, series))
      )
    expect(yield* gauges(reader)).toEqual([2, 1])
    const down = Effect.fail(new Store.StoreError({ reason: "unavailable", message: "down" }))
    expect(yield* gauges({ ...reader, queues: down })).toEqual([2, 0])
    yield* engine.cancel(runs[0])
    yield* engine.command(runs[1], { _tag: "Dismiss" })
    expect(yield* gauges(reader)).toEqual([0, 1])
  })

  test("of the application are rendered too, with their text escaped", function* ({ reader }) {
    const visits = Metric.counter("site.visits", { description: "One\ntwo", incremental: true })
    yield* Metric.increment(Metric.tagged(visits, "page name", 'a"\\\n'))
    yield* Metric.update(Metric.frequency("words"), "yes")
    yield* Metric.increment(Metric.tagged(visits, "page name", "b"))
    const text = yield* scrape(reader)
    expect(text).toContain(
      '# HELP site_visits One\\ntwo\n# TYPE site_visits counter\nsite_visits{page_name="a\\"\\\\\\n"} 1\nsite_visits{page_name="b"} 1\n'
    )
    expect(sample(text, 'words{key="yes"}')).toBe(1)
  })
})

describe("logs", () => {
  test("of a handler carry its ids, and each failure is told once without its message", function* ({ start, work }) {
    const { logs, overhear } = yield* makeListener
    const busy = new Retry({ reason: "busy", message: "private words" })
    const noisy = flow("noisy", () => Effect.zipRight(Effect.log("Trying."), busy), { maxAttempts: 2 })
    const run = yield* start(noisy)
    yield* overhear(Effect.annotateLogs(work(noisy), "region", "north"))
    yield* until(TestClock.adjust("1 second"), () => logs.length >= 4)

    const ids = { region: "north", workflow: "noisy", run, stage: "a", job: expect.any(Number) }
    const failure = { ...ids, reason: "busy", durationMs: 0 }
    expect(logs.map(({ annotations, logLevel }) => [logLevel, annotations])).toEqual([
      ["INFO", { ...ids, attempt: 1 }],
      ["WARN", { ...failure, attempt: 1, outcome: "temporary_failure", retryInMs: expect.any(Number) }],
      ["INFO", { ...ids, attempt: 2 }],
      ["ERROR", { ...failure, attempt: 2, outcome: "exhausted" }]
    ])
    expect(JSON.stringify(logs)).not.toContain("private")
  })
})

describe("a trace", () => {
  test("goes from the caller through an attempt, its own spans and its hook", function* ({ engine, open }) {
    const { overhear, spans } = yield* makeListener
    const job = Job.make("traced", {
      args: Schema.Number,
      run: () => Effect.zipRight(Effect.withSpan(Effect.void, "inner"), broken),
      onFailure: { run: () => Effect.void }
    })
    const { run } = yield* overhear(Effect.withSpan(engine.start(job, 0), "request"))
    yield* overhear(Effect.withSpan((yield* open()).work(job), "worker"))
    const attempts = () => spans.filter(({ attributes }) => attributes.has("docflow.outcome"))
    yield* eventually(() => attempts().length === 2)

    const [request, start, , attempt, inner, hook] = spans
    const parents = [start, attempt, inner, hook].map(({ parent }) => Option.getOrThrow(parent).spanId)
    expect(parents).toEqual([request, start, attempt, start].map(({ spanId }) => spanId))
    expect([attempt.traceId, hook.traceId]).toEqual([request.traceId, request.traceId])
    expect(Object.fromEntries(attempt.attributes)).toMatchObject({
      "docflow.run": run,
      "docflow.attempt": 1,
      "docflow.outcome": "discarded",
      "docflow.reason": "no_disk"
    })
  })

  test("is not stored without a tracer, and its attempts then stand alone", function* ({ engine, start, work }) {
    const { overhear, spans } = yield* makeListener
    const plain = flow("plain", () => Effect.void)
    const id = yield* Effect.withSpan(start(plain), "request")
    yield* overhear(Effect.withSpan(work(plain), "worker"))
    expect((yield* engine.wait(id)).run.options).toBeUndefined()
    expect(spans.map(({ name, parent }) => [name, parent._tag])).toEqual([
      ["worker", "None"],
      ["plain a", "None"]
    ])
  })
})
