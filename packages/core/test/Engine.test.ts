import { describe, expect } from "@effect/vitest"
import { Discard, Store, Workflow } from "docflow"
import { Effect, Fiber, Schema, TestClock } from "effect"
import { eventually } from "../../../test/support/time.js"
import { range, single, test } from "./support.js"

const run = () => Effect.void
const plain = single(run)

describe("start", () => {
  test("returns the first run for a key, within its workflow and tenant", function* ({ engine }) {
    const starts = range(20).map((n) => engine.start(plain, n, { key: "k" }))
    const results = yield* Effect.all(starts, { concurrency: "unbounded" })
    expect([results.filter(({ created }) => created).length, new Set(results.map(({ run }) => run)).size]).toEqual([
      1, 1
    ])
    expect((yield* engine.start(plain, 0, { key: "k", tenant: "acme" })).created).toBe(true)
    const other = Workflow.make("other", { input: Schema.Number }).stage("a", { run })
    expect((yield* engine.start(other, 0, { key: "k" })).created).toBe(true)
  })

  test("refuses input that is wrong, too large or too deep, without quoting it", function* ({ engine, reader }) {
    const input = Schema.Struct({ count: Schema.Int, rest: Schema.Unknown })
    const workflow = Workflow.make("flow", { input }).stage("a", { run })
    const deep = range(200).reduce((inner) => [inner], "secret")
    const faults = [
      [{ count: "secret" }, "at count"],
      [{ count: 1, rest: "secret".repeat(50_000) }, "256 KiB"],
      [{ count: 1, rest: deep }, "levels deep"],
      [{ count: 1, rest: 1n }, "JSON"]
    ]
    for (const [value, cause] of faults) {
      const error = yield* Effect.flip(engine.start(workflow, value))
      expect(error).toMatchObject({ _tag: "InvalidInput", message: expect.stringContaining(cause) })
      expect(error.message).not.toContain("secret")
    }
    expect(yield* reader.runs({})).toEqual([])
  })

  test("shares commits between callers, and a refused one fails alone", function* ({ open, reader }) {
    const sizes: Array<number> = []
    const refusal = new Store.StoreError({ reason: "refused", message: "unlucky" })
    const { engine, start } = yield* open((store) => ({
      ...store,
      commit: (changes) => {
        sizes.push(changes.length)
        return changes.some(({ runs }) => runs[0]?.run.input === 13) ? refusal : store.commit(changes)
      }
    }))
    yield* engine.register(plain)
    const [errors] = yield* Effect.partition(range(40), (n) => start(plain, n), { concurrency: "unbounded" })
    expect([errors, (yield* reader.runs({})).length]).toEqual([[refusal], 39])
    expect(Math.max(...sizes)).toBeGreaterThan(1)
  })

  test("that is blocked waits apart from the others", function* ({ open }) {
    const released = yield* Effect.makeLatch()
    let tries = 0
    const busy = new Store.StoreError({ reason: "busy", message: "locked" })
    const { engine, start } = yield* open((store) => ({
      ...store,
      commit: (changes) => {
        if (!changes.some(({ runs }) => runs[0]?.run.input === 13)) return store.commit(changes)
        return ++tries === 1 ? busy : released.whenOpen(store.commit(changes))
      }
    }))
    yield* engine.register(plain)
    const blocked = yield* Effect.fork(start(plain, 13))
    yield* eventually(() => tries === 2)
    yield* start(plain, 0)
    expect(blocked.unsafePoll()).toBeNull()
    yield* released.open
    expect((yield* engine.get(yield* Fiber.join(blocked))).run.input).toBe(13)
  })

  test("tells its caller of an outage within seconds", function* ({ engine, link, start }) {
    yield* engine.register(plain)
    link.cut()
    const starting = yield* Effect.fork(Effect.flip(start(plain)))
    yield* TestClock.adjust("5 seconds")
    expect(yield* Fiber.join(starting)).toMatchObject({ _tag: "StoreError", reason: "unavailable" })
  })
})

test("a start, retry or cancel whose reply is lost succeeds, and applies once", function* (given) {
  const { engine, link, reader } = given
  const broken = single(() => new Discard({ fault: "environment", reason: "broken" }))
  yield* engine.register(broken)
  const lost = (call) =>
    Effect.zipRight(
      Effect.sync(() => link.loseReply(() => true)),
      call
    )
  const { created, run: id } = yield* lost(engine.start(broken, 0))
  yield* Effect.scoped(Effect.zipRight(given.work(broken), engine.wait(id)))
  yield* lost(engine.retry(id))
  yield* lost(engine.cancel(id))
  expect([created, link.repliesLost(), (yield* reader.runs({})).length]).toEqual([true, 3, 1])
  const events = (yield* reader.ledger([id])).map(({ entry }) => entry.event)
  expect(events).toEqual(["started", "attempt", "failed", "retried", "cancelled"])
})

describe("the current plan", () => {
  const scanned = plain.stage("scan", { after: ["a"], run })
  const stagesOf = (engine, id: string) => Effect.map(engine.get(id), (view) => view.run.stages.map(({ name }) => name))

  test("keeps a stage that newer code added, for older processes started before or after", function* (given) {
    const before = yield* given.open()
    const early = yield* before.start(plain)
    yield* given.engine.register(scanned)
    for (const older of [before, yield* given.open()]) {
      expect(yield* stagesOf(older.engine, yield* older.start(plain))).toEqual(["a", "scan"])
    }
    expect(yield* stagesOf(given.engine, early)).toEqual(["a"])
  })

  test("leaves that stage to a worker that has it", function* ({ engine, open, outcomes, start, work }) {
    const id = yield* start(scanned)
    yield* (yield* open()).work(plain)
    yield* TestClock.adjust("3 seconds")
    expect(yield* outcomes(id)).toEqual(["succeeded"])
    yield* work(scanned)
    expect((yield* engine.wait(id)).run.state).toBe("completed")
  })

  test("loses a stage only to a higher version", function* ({ engine, open, start }) {
    yield* engine.register(scanned)
    yield* (yield* open()).engine.register(
      Workflow.make("flow", { input: Schema.Number, version: 2 }).stage("a", { run })
    )
    expect(yield* stagesOf(engine, yield* start(scanned))).toEqual(["a"])
  })

  test("is not taken in turns by processes with different retry policies", function* ({ engine, open, start }) {
    const hasty = single(run, { retry: { maxAttempts: 1 } })
    yield* start(plain)
    yield* (yield* open()).start(hasty)
    expect((yield* engine.get(yield* start(plain))).run.plan).toBe(hasty.plan.id)
  })
})
