import { describe, expect } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { MEMORY_AND_SQL, use } from "./support/backends.js"
import { makeInstallation, webhook } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"
import { eventually, until } from "./support/time.js"

const PREVIEW = "preview/doc_1/v1/transform-v2.png"

/** Holds each caller until this many have come. */
const barrier = (parties: number) => {
  const latch = Effect.unsafeMakeLatch()
  let arrived = 0
  return Effect.suspend(() => (++arrived === parties ? latch.open : latch.await))
}

describe.each(MEMORY_AND_SQL)("on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation))

  test("duplicate jobs of a stage give one result, one artifact and one notification", function* (given) {
    const together = barrier(2)
    const converter = given.converter({ preview: () => together })
    const docflow = yield* given.open({ converter })
    const id = yield* docflow.add()
    yield* docflow.work({ queues: { validation: 1 } })
    const { run } = yield* docflow.engine.get((yield* docflow.reaches(id, "preview", "queued")).run)
    const jobs = [{ stage: "preview", kind: "document/preview", queue: "conversion", attempt: 0 }]
    const nothingElse = { settlements: [], stop: false, hurry: [], results: [], ledger: [] }
    const change = { expected: run.revision, run: { ...run, revision: run.revision + 1 }, jobs, ...nothingElse }
    expect(yield* docflow.link.store.commit([{ runs: [change] }])).toEqual([true])

    yield* docflow.work()
    expect(yield* docflow.ended(id, "preview", 2)).toEqual(["succeeded", "duplicate"])
    expect((yield* docflow.wait(id)).state).toBe("completed")
    expect(yield* docflow.outcomes(id, "finalize")).toEqual(["succeeded"])
    expect([given.keys("preview/"), yield* Stream.runCount(docflow.eventLog)]).toEqual([[PREVIEW], 1])
  })

  test("after a kill that follows the artifact's write, the next attempt reuses it", function* (given) {
    const { blobs, logs } = given
    const converter = given.converter()
    const killed = yield* Effect.makeLatch()
    const putArtifact = (...args) =>
      Effect.tap(blobs.putArtifact(...args), () => Effect.zipRight(Effect.sync(victim.link.freeze), killed.open))
    const victim = yield* given.open({ converter, blobs: { ...blobs, putArtifact } })
    const id = yield* victim.add()
    yield* victim.work({ queues: { validation: 1, conversion: 1 }, lease: "10 seconds" })
    yield* killed.await
    yield* given.advance("11 seconds")

    const survivor = yield* given.open({ converter })
    yield* survivor.work()
    const done = yield* survivor.wait(id)
    expect(done.state).toBe("completed")
    expect(yield* survivor.attempts(id, { stage: "preview" })).toMatchObject([
      { attempt: 1, outcome: "worker_lost" },
      { attempt: 2, outcome: "succeeded", notes: { artifact: PREVIEW, artifactReused: true } }
    ])
    expect([converter.calls.preview, yield* Stream.runCount(survivor.eventLog)]).toEqual([1, 1])

    // If it was only frozen, it changes nothing when it wakes.
    const history = yield* survivor.history(id)
    victim.link.mend()
    yield* eventually(() => logs.some((line) => line.includes("starting afresh")))
    expect([yield* survivor.status(id), yield* survivor.history(id)]).toEqual([done, history])
  })

  test("after a kill that follows the webhook's receipt, the same is sent again", function* ({ advance, open }) {
    const { notifier, receiver } = yield* webhook((_, number) => void (number === 1 && victim.link.freeze()))
    const victim = yield* open({ notifier })
    const id = yield* victim.add()
    yield* victim.work({ lease: "10 seconds" })
    const { body, key } = yield* receiver.request(1)
    yield* advance("11 seconds")

    const survivor = yield* open({ notifier })
    yield* survivor.work()
    expect((yield* survivor.wait(id)).state).toBe("completed")
    expect(receiver.requests).toMatchObject([
      { body, key },
      { body, key }
    ])
    const [lost] = yield* survivor.attempts(id, { stage: "notify" })
    expect(lost).toMatchObject({ outcome: "worker_lost", message: expect.stringContaining("may have arrived") })
  })

  test.live("branches that finish at once on two workers are finalized once", function* (given) {
    const count = 20
    const together = barrier(2 * count)
    const converter = given.converter({ preview: () => together, metadata: () => together })
    const [one, two] = [yield* given.open({ converter }), yield* given.open({ converter })]
    const ids = yield* Effect.all(Array.from({ length: count }, () => one.add()))
    yield* one.work({ queues: { validation: 4, conversion: count, notification: 4 } })
    yield* two.work({ queues: { metadata: count, notification: 4 } })
    yield* one.idle()

    for (const id of ids) {
      expect((yield* one.attempts(id)).map(({ outcome, stage }) => `${stage} ${outcome}`).sort()).toEqual(
        ["finalize", "metadata", "notify", "preview", "validate"].map((stage) => `${stage} succeeded`)
      )
    }
    expect(converter.calls).toEqual({ validate: count, preview: count, metadata: count })
    expect(yield* Stream.runCount(one.eventLog)).toBe(count)
    // Both workers decided on the same revision, so one of them had to send its result again.
    const results = [one, two].flatMap(({ link }) => link.exchanges.flatMap(({ changes }) => changes))
    expect(results.flatMap(({ runs }) => runs[0].results).length).toBeGreaterThan(5 * count)
  })

  test("a rollback between a result and its successors keeps neither", function* ({ database, logs, ...given }) {
    const converter = given.converter()
    const docflow = yield* given.open({ converter })
    const id = yield* docflow.add()
    yield* database.refuseJobs(true)
    yield* docflow.work()
    yield* eventually(() => logs.some((line) => line.includes("no jobs today")))
    const { jobs, results, run } = yield* docflow.engine.get((yield* docflow.status(id)).run)
    expect([results, jobs.map(({ stage }) => stage), run.revision]).toEqual([{}, ["validate"], 1])
    expect(yield* docflow.attempts(id)).toEqual([])

    yield* database.refuseJobs(false)
    yield* until(Effect.zipRight(given.advance(100), docflow.status(id)), ({ state }) => state === "completed")
    expect(converter.calls).toEqual({ validate: 1, preview: 1, metadata: 1 })
  })
})
