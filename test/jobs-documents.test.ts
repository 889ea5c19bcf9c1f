import { describe, expect } from "@effect/vitest"
import { Effect, Stream, TestClock } from "effect"
import { MEMORY_AND_SQL, use } from "./support/backends.js"
import { makeInstallation, upload, webhook } from "./support/installation.js"
import { numbered } from "./support/jobs.js"
import { rateLimited } from "./support/receiver.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"

describe.each(MEMORY_AND_SQL)("on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation))

  test("one 429 holds every document's notification, and they resume by themselves", function* ({ advance, open }) {
    const { notifier, receiver } = yield* webhook(rateLimited(1, 120))
    const [docflow, other] = [yield* open({ notifier }), yield* open({ notifier })]
    const first = yield* docflow.add()
    yield* docflow.work()
    yield* docflow.reaches(first, "notify", "retrying")
    yield* other.work()
    yield* advance("119 seconds")
    const later = yield* Effect.forEach(["b", "c", "d"], other.add)
    const held = [{ queue: "notification", due: 3, scheduled: 1, running: 0, holds: [{ until: 120_000 }] }]
    expect(yield* until(docflow.reader.queues, ([first, second]) => first?.due === 3 && !second)).toMatchObject(held)
    expect(receiver.requests).toHaveLength(1)

    // No poll and no hint: only the workers' own timers.
    yield* until(Effect.zipRight(TestClock.adjust(100), docflow.reader.queues), ({ length }) => length === 0)
    const outcomes = yield* Effect.forEach([first, ...later], (id) => docflow.outcomes(id, "notify"))
    expect(outcomes).toEqual([["snoozed receiver_rate_limited", "succeeded"], ...later.map(() => ["succeeded"])])
    expect(receiver.requests).toHaveLength(5)
  })

  test("pruning leaves a document's key, results and history, however it ended", function* ({ open }) {
    const docflow = yield* open()
    const { engine, link, reader } = docflow
    const submit = (key: string) => docflow.submit({ ...upload(key), key })
    const keys = ["fine", "corrupt", "cancelled"]
    yield* Effect.forEach(keys, submit)
    yield* docflow.cancel("cancelled")
    const { stop } = yield* docflow.work()
    yield* engine.idle({})
    yield* stop
    const everything = Effect.flatMap(reader.runs({}), (views) =>
      Effect.all([
        Effect.succeed(views),
        reader.ledger(views.map(({ run }) => run.id)),
        Stream.runCount(docflow.eventLog)
      ])
    )
    const before = yield* everything
    yield* engine.cancel((yield* engine.start(numbered(), 0)).run)

    yield* TestClock.adjust("4000 days")
    expect(yield* link.store.prune(100)).toBe(1)
    const again = yield* Effect.forEach(keys, submit)
    expect(again.map(({ created, document }) => [created, document.state])).toEqual([
      [false, "completed"],
      [false, "rejected"],
      [false, "cancelled"]
    ])
    expect(yield* everything).toEqual(before)
  })
})
