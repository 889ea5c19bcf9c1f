/** What an answer leaves out for a tenant's token, and for one that may not read. */
import { expect, it } from "@effect/vitest"
import { Blobs, Discard, Docflow, Engine, Job, Notifier, Telemetry } from "docflow"
import { FakeNotifier, TestDocflow } from "docflow/testing"
import { Effect, Schema, Stream } from "effect"
import { shutDown, until } from "../../../test/support/time.js"
import { bytes, test } from "./support.js"

const NORTH = { name: "north", roles: ["operate"], tenant: "north" } as const

const doomed = Job.make("doomed", {
  args: Schema.Struct({}),
  run: () => new Discard({ fault: "environment", reason: "broken", message: "Cannot reach /srv/private" })
})

const onDeadLetter = () => new Discard({ fault: "environment", reason: "broken" })

const notifier: FakeNotifier.Script = ({ body }) =>
  body.includes("refused.pdf")
    ? new Notifier.NotifierError({ reason: "receiver_refused", message: "/srv/private answered HTTP 400" })
    : undefined

it.effect("a tenant is shown no path, worker or failure's message, and the installation's token is", () =>
  Effect.gen(function* () {
    const blobs = { ...(yield* Blobs.Blobs), pathOf: (key) => `/srv/private/${key}` }
    const docflow = yield* Effect.provideService(Docflow.make({ onDeadLetter }), Blobs.Blobs, blobs)
    const file = (filename) => ({ filename, key: filename, content: bytes("lease"), tenant: "north" })
    yield* Effect.forEach(["a.pdf", "refused.pdf"], (name) => docflow.submit(file(name)))
    const engine = yield* Engine.Engine
    const { run } = yield* engine.start(doomed, {}, { tenant: "north" })
    yield* Effect.fork(docflow.work({ workflows: [doomed] }))
    yield* until(docflow.deadLetters.stats(), ({ total }) => total === 3)
    yield* until(docflow.status("doc_1"), ({ state }) => state === "completed")

    const all = (stream) => Effect.map(Stream.runCollect(stream), (chunk) => [...chunk])
    const callsOf = (client) => ({
      submit: client.submit(file("a.pdf")),
      status: client.status("doc_2"),
      wait: client.wait("doc_1"),
      list: client.list(),
      history: client.history("doc_2"),
      attempts: client.attempts("doc_1"),
      why: client.why("doc_2"),
      events: all(client.events()),
      letters: client.deadLetters.list(),
      letter: client.deadLetters.show("doc_2"),
      exported: all(client.deadLetters.export()),
      jobs: client.jobs.list(),
      job: client.jobs.show(run),
      jobHistory: client.jobs.history(run)
    })
    const PRIVATE = /\/srv\/private|"worker":/
    const narrowed = docflow.as({ name: "admin", roles: ["operate"] }).forTenant("north")
    const [own, whole] = yield* Effect.forEach([docflow.as(NORTH), narrowed], (each) => Effect.all(callsOf(each)))
    for (const call of Object.keys(own)) {
      expect(JSON.stringify(whole[call]), call).toMatch(PRIVATE)
      expect(JSON.stringify(own[call]), call).not.toMatch(PRIVATE)
    }
    expect([own.status.reason, own.why.blockers[0].message]).toEqual([
      "receiver_refused",
      "It failed in a way that needs an operator. receiver_refused."
    ])
  }).pipe(
    Effect.provide(TestDocflow.layer({ notifier, onDeadLetter })),
    Effect.provideService(Telemetry.LogOutcomes, false)
  )
)

test("a tenant is told why its input was rejected, but nothing of queues", function* ({ add, docflow, drain }) {
  const north = docflow.as(NORTH)
  yield* Effect.all([add("corrupt", { tenant: "north" }), drain(), add("lease", { tenant: "north" })])
  expect((yield* north.status("doc_1")).message).toBe((yield* docflow.status("doc_1")).message)
  expect(yield* north.why("doc_1")).toEqual(yield* docflow.why("doc_1"))
  yield* docflow.queues.pause("validation")
  const causes = ({ blockers }) => blockers.map(({ kind }) => kind).filter((kind) => kind !== "dependency")
  expect([causes(yield* docflow.why("doc_2")), causes(yield* north.why("doc_2"))]).toEqual([
    ["queue_paused", "no_worker"],
    ["queued"]
  ])
})

test("a token that may only submit reads nothing by submitting again", function* ({ ask, docflow, drain, token }) {
  const { id } = yield* docflow.stage({ filename: "a.pdf", content: bytes("lease") })
  const again = (token) =>
    Effect.all([
      ask(`POST /api/uploads/${id}/complete`, { token, json: { key: "k" } }),
      ask("POST /api/documents?filename=a.pdf&key=k", { token, body: "lease" })
    ])
  const [form, shop] = [yield* token("form", ["submit"]), yield* token("shop", ["submit", "read"])]
  yield* again(form)
  yield* docflow.replace("k", { filename: "a.pdf", content: bytes("deed") })
  yield* drain()
  for (const { json } of yield* again(shop)) expect(json.metadata).toBeDefined()
  for (const { json } of yield* again(form)) {
    expect([json.document, json.artifacts, json.metadata]).toEqual(["doc_1", [], undefined])
  }
})

test(
  "a tenant's retry leaves the hold that a 429 put on everyone's notifications",
  function* ({ add, docflow }) {
    const holds = Effect.map(docflow.queues.show("notification"), ({ holds }) => holds.length)
    yield* add("lease", { tenant: "north" })
    const worker = yield* Effect.fork(docflow.work())
    yield* until(holds, (count) => count === 1)
    yield* shutDown(worker)
    yield* docflow.as(NORTH).retry("doc_1")
    expect(yield* holds).toBe(1)
    yield* docflow.retry("doc_1")
    expect(yield* holds).toBe(0)
  },
  { notifier: () => FakeNotifier.error("receiver_rate_limited", 60_000) }
)
