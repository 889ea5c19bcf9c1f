import { existsSync, readFileSync } from "node:fs"
import { expect } from "@effect/vitest"
import { Blobs, Docflow, Engine, Reader, Stages, Store } from "docflow"
import { FakeConverter, FakeNotifier, Faults, TestDocflow, TestWorker } from "docflow/testing"
import { Effect, Schema, Stream, TestClock } from "effect"
import sharp from "sharp"
import { job, start, test } from "./support.js"

const { drain } = TestWorker
const drainDocuments = drain([], { documents: true })
const submit = (text = "a lease") =>
  Effect.flatMap(Docflow.Docflow, (docflow) => docflow.submit({ filename: "a.pdf", content: Buffer.from(text) }))
const status = Effect.flatMap(Docflow.Docflow, (docflow) => docflow.status("doc_1"))
const conversions = Effect.map(FakeConverter.FakeConverter, ({ calls }) => calls.map((c) => c.operation).sort())

test("takes a document to a real PNG and one event, beside a job", function* () {
  const task = job(() => Effect.void)
  yield* Effect.all([submit(), start(task)])
  expect(yield* drain([task], { documents: true })).toMatchObject({ runs: { completed: 2 }, elapsedMs: 0 })
  const png = Buffer.concat([...(yield* Stream.runCollect((yield* Docflow.Docflow).download("doc_1", "preview")))])
  expect([...(yield* Effect.promise(() => sharp(png).raw().toBuffer()))]).toEqual(Array(6 * 8 * 3).fill(255))
  expect((yield* FakeNotifier.FakeNotifier).events).toMatchObject([{ type: "document.completed" }])
  expect(yield* conversions).toEqual(["metadata", "preview", "validate"])
  expect((yield* TestDocflow.TestBlobs).keys()).toContain("preview/doc_1/v1/transform-v2.png")
})

test("follows the fakes' scripts", function* () {
  const notifier = yield* FakeNotifier.FakeNotifier
  yield* (yield* FakeConverter.FakeConverter).script({
    validate: ({ content }) => (String(content) === "junk" ? FakeConverter.error("corrupt") : undefined),
    metadata: () => Effect.succeed({ title: "Lease" })
  })
  yield* notifier.script(({ number }) =>
    number === 1 ? FakeNotifier.error("receiver_rate_limited", 90_000) : Effect.succeed("HTTP 204")
  )
  yield* Effect.all([submit(), submit("junk")])
  expect(yield* drainDocuments).toMatchObject({ runs: { rejected: 1 }, attempts: { snoozed: 1 }, elapsedMs: 90_000 })
  expect(yield* status).toMatchObject({ metadata: { title: "Lease", pages: 1 }, notification: { receipt: "HTTP 204" } })
  expect([notifier.calls.length, notifier.events.length]).toEqual([2, 1])
})

const reading = Stages.make().stage("scan", {
  output: Schema.Struct({ path: Schema.String, text: Schema.String }),
  run: ({ localFile }) => Effect.map(localFile(), (path) => ({ path, text: readFileSync(path, "utf8") }))
})
test(
  "lends a custom stage a real file",
  function* () {
    yield* Effect.zipRight(submit(), drainDocuments)
    const { path, text } = (yield* status).outputs.scan
    expect([text, existsSync(path)]).toEqual(["a lease", false])
  },
  { stages: reading }
)

test("fails the chosen calls, which never reach the port", function* () {
  const [faults, store, blobs] = yield* Effect.all([Faults.Faults, Store.Store, Blobs.Blobs])
  const error = new Store.StoreError({ reason: "busy", message: "" })
  const fault = yield* faults.fail("Store.nextNumber", { nth: 2, times: 2, error })
  const draw = Effect.catchAll(store.nextNumber, ({ reason }) => Effect.succeed(reason))
  expect([yield* Effect.replicateEffect(draw, 4), fault.hits()]).toEqual([[1, "busy", "busy", 2], 2])

  yield* Effect.forEach(["a", "b"], (key) => blobs.put(key, Stream.make(Buffer.from(key))))
  yield* faults.fail("Blobs.read", { when: (key) => key === "b" })
  const read = (key) =>
    Effect.catchAll(Stream.mkString(Stream.decodeText(blobs.read(key))), (e) => Effect.succeed(e.reason))
  expect(yield* Effect.forEach(["a", "b", "b"], read)).toEqual(["a", "blobs_unavailable", "b"])
})

test("loses the receiver's reply, so that it gets the same key twice", function* () {
  yield* (yield* Faults.Faults).loseReply("Notifier.send")
  yield* Effect.zipRight(submit(), drainDocuments)
  const { calls, events } = yield* FakeNotifier.FakeNotifier
  expect(calls.map(({ key }) => key)).toEqual([events[0].key, events[0].key])
  expect(events).toHaveLength(1)
})

for (const how of ["fail", "loseReply", "kill"]) {
  test(`finishes a document whichever of the worker's calls meets "${how}"`, function* () {
    const faults = yield* Faults.Faults
    const { events } = yield* FakeNotifier.FakeNotifier
    const methods = ["Store.exchange", "Store.openLease", "Store.renewLease", "Reader.records", "Blobs.putArtifact"]
    const cases = [...methods.map((method) => [method, 1]), ...[2, 3, 4, 5].map((nth) => ["Store.exchange", nth])]
    for (const [index, [method, nth]] of cases.entries()) {
      yield* submit()
      const fault = yield* faults[how](method, { nth })
      const { runs } = yield* drainDocuments
      expect([method, nth, fault.hits(), runs, events.length]).toEqual([method, nth, 1, { completed: 1 }, index + 1])
    }
  })
}

test("rides out an outage of the store, from before the worker starts or under a handler", function* () {
  const faults = yield* Faults.Faults
  const task = job((_, { attempt }) =>
    attempt === 1 ? Effect.zipRight(faults.outage("Store", "1 minute"), Effect.sleep("30 seconds")) : Effect.void
  )
  const run = yield* start(task)
  yield* faults.outage("Store", "5 seconds")
  expect((yield* Effect.flip((yield* Engine.Engine).get(run))).reason).toBe("unavailable")
  const { attempts, elapsedMs } = yield* drain([task])
  expect(attempts).toEqual({ interrupted: 1, succeeded: 1 })
  expect(elapsedMs).toSatisfy((ms) => ms >= 65_000 && ms <= 69_000)
})

test("keeps a port down until the outage is ended", function* () {
  const outage = yield* (yield* Faults.Faults).outage("Converter")
  yield* Effect.zipRight(submit(), drainDocuments)
  expect([(yield* status).reason, outage.hits(), yield* conversions]).toEqual(["converter_unavailable", 5, []])
  yield* Effect.all([outage.end, (yield* Docflow.Docflow).retry("doc_1"), drainDocuments])
  expect((yield* status).state).toBe("completed")
})

for (const [moment, previews] of [
  ["after", 1],
  ["before", 2]
]) {
  test(`kills a worker ${moment} it publishes, and the next takes over when the lease has run out`, function* () {
    yield* (yield* Faults.Faults).kill("Blobs.putArtifact", { moment, when: (key) => key.startsWith("preview/") })
    const { elapsedMs } = yield* Effect.zipRight(submit(), drainDocuments)
    const attempts = yield* (yield* Docflow.Docflow).attempts("doc_1", { stage: "preview" })
    expect([attempts.map(({ outcome }) => outcome), elapsedMs]).toEqual([["worker_lost", "succeeded"], 12_000])
    expect((yield* conversions).filter((name) => name === "preview")).toHaveLength(previews)
  })
}

test("fails a job that kills every worker", function* () {
  const task = job(() => TestWorker.crash, { retry: { maxAttempts: 1 } })
  yield* start(task)
  expect(yield* drain([task])).toMatchObject({ attempts: { worker_lost: 2, exhausted: 1 }, runs: { failed: 1 } })
})

for (const [end, outcome] of Object.entries({ kill: "worker_lost", stop: "interrupted" })) {
  test(`records ${outcome} after a started worker's ${end}`, function* () {
    const begun = yield* Effect.makeLatch()
    const task = job((_, { attempt }) => (attempt === 1 ? Effect.zipRight(begun.open, Effect.never) : Effect.void))
    const run = yield* start(task, 0, { delay: "2 seconds" })
    const worker = yield* TestWorker.start([task], { grace: 0 })
    yield* Effect.all([TestClock.adjust("2 seconds"), begun.await, worker[end], drain([task])])
    const ledger = yield* (yield* Reader.Reader).ledger([run])
    expect(ledger.flatMap(({ entry }) => entry.outcome ?? [])).toEqual([outcome, "succeeded"])
  })
}
