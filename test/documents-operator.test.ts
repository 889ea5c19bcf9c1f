import { describe, expect } from "@effect/vitest"
import { Document, History } from "docflow"
import { Effect, Fiber, Schema, Stream } from "effect"
import { MEMORY_AND_SQL, use } from "./support/backends.js"
import { converterError, makeInstallation, upload } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"

const idsOf = ({ documents }) => documents.map(({ document }) => document)

describe.each(MEMORY_AND_SQL)("on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation))

  describe("replace", () => {
    test("is found by its new name, in any letter case and however its accents are composed", function* ({ open }) {
      const docflow = yield* open()
      const id = yield* docflow.add("old")
      yield* docflow.replace(id, { ...upload("new"), filename: "École ΟΔΟΣ Straße.pdf".normalize("NFD") })
      const found = (name) => Effect.map(docflow.list({ name }), ({ documents }) => documents.length)
      expect(yield* Effect.forEach(["éCOLE", "οδος", "STRASSE", "É", "ecole"], found)).toEqual([1, 1, 1, 1, 0])
    })

    test("drops the old version's waiting jobs, and only the new one is announced", function* ({ keys, ...given }) {
      const converter = given.converter()
      const docflow = yield* given.open({ converter })
      const id = yield* docflow.add("old")
      const validator = yield* docflow.work({ queues: { validation: 1 } })
      const old = yield* docflow.reaches(id, "preview", "queued")
      yield* validator.stop

      const replaced = yield* docflow.replace(id, { ...upload("new"), filename: "new.pdf" })
      expect(replaced).toMatchObject({ document: id, inputVersion: 2, state: "queued", filename: "new.pdf" })
      expect(yield* docflow.engine.get(old.run)).toMatchObject({ run: { reason: "replaced" }, jobs: [] })
      yield* docflow.work()
      yield* docflow.idle()
      expect(converter.calls).toEqual({ validate: 2, preview: 1, metadata: 1 })
      expect(keys("preview/")).toEqual(["preview/doc_1/v2/transform-v2.png"])
      expect([...(yield* Stream.runCollect(docflow.eventLog))]).toMatchObject([
        { data: { inputVersion: 2, metadata: { title: "new" } } }
      ])
    })

    test("interrupts the old version's attempt, and a waiter follows to the new one", function* (given) {
      const begun = yield* Effect.makeLatch()
      const preview = (call: number) => (call === 1 ? Effect.zipRight(begun.open, Effect.never) : undefined)
      const docflow = yield* given.open({ converter: given.converter({ preview }) })
      const id = yield* docflow.add("old")
      const waiter = yield* Effect.fork(docflow.wait(id))
      yield* docflow.work({ queues: { ...docflow.concurrency, conversion: 1 } })
      yield* begun.await
      yield* docflow.replace(id, upload("new"))
      expect(yield* Fiber.join(waiter)).toMatchObject({ state: "completed", inputVersion: 2 })
      // The two can be in one commit, where different runs have no order.
      const previews = (yield* docflow.history(id)).filter(({ stage }) => stage === "preview")
      expect(previews.toSorted((a, b) => a.inputVersion - b.inputVersion)).toMatchObject([
        { inputVersion: 1, outcome: "cancelled", reason: "replaced" },
        { inputVersion: 2, outcome: "succeeded" }
      ])
    })

    test.live("gives each of several at once its own version, and leaves one run active", function* ({ open }) {
      const processes = [yield* open(), yield* open()]
      const [docflow] = processes
      const id = yield* docflow.add()
      const replaces = Array.from({ length: 6 }, (_, n) => processes[n % 2].replace(id, upload(`text ${n}`)))
      yield* Effect.all(replaces, { concurrency: "unbounded" })
      const views = yield* docflow.reader.runs({ workflows: ["document"] })
      expect(views.map(({ run }) => `${run.input.version} ${run.state}`).sort()).toEqual([
        ...[1, 2, 3, 4, 5, 6].map((version) => `${version} cancelled`),
        "7 active"
      ])
    })
  })

  test("cancel can be repeated, and neither it nor retry applies to what has ended", function* ({ open }) {
    const docflow = yield* open()
    const [cancelled, completed] = [yield* docflow.add(), yield* docflow.add()]
    expect(yield* docflow.cancel(cancelled)).toEqual(yield* docflow.cancel(cancelled))
    const refusal = (command) => Effect.map(Effect.flip(command), ({ _tag, message }) => `${_tag} ${message}`)
    expect(yield* refusal(docflow.retry(completed))).toMatch(/^NotAllowed .*none of its stages has failed/)
    expect(yield* refusal(docflow.retry(completed, { stage: "preveiw" }))).toMatch(/^NotAllowed .*validate, preview/)
    yield* docflow.work()
    yield* docflow.idle()
    expect(yield* docflow.attempts(cancelled)).toEqual([])
    expect(yield* refusal(docflow.retry(cancelled))).toMatch(/^NotAllowed .*doc_1: it is cancelled/)
    expect(yield* refusal(docflow.cancel(completed))).toMatch(/^NotAllowed .*doc_2: it is completed/)
  })

  test("a name that no document has is not found, whatever it holds", function* ({ keys, open }) {
    const { attempts, cancel, history, idle, replace, retry, status, wait } = yield* open()
    for (const name of ["doc_1", "", "a\0", "\ud800", "x".repeat(10_000)]) {
      for (const call of [status, history, attempts, cancel, retry, wait, (id: string) => replace(id, upload())]) {
        expect((yield* Effect.flip(call(name)))._tag).toBe("NotFound")
      }
      yield* idle([name])
    }
    expect(keys("input/")).toEqual([])
  })

  test("history has every version's attempts and operators; attempts has the current one's", function* (given) {
    const validate = (call: number) => (call === 1 ? converterError("memory_limit") : undefined)
    const docflow = yield* given.open({ converter: given.converter({ validate }) })
    const id = yield* docflow.add("corrupt")
    yield* docflow.work({ name: "host-a", queues: { validation: 1 } })
    yield* docflow.wait(id)
    yield* given.advance("1 minute")
    yield* docflow.retry(id, { actor: "ops", message: "More memory." })
    yield* docflow.wait(id)
    yield* docflow.replace(id, upload())
    yield* docflow.reaches(id, "validate", "succeeded")
    yield* docflow.cancel(id, { actor: "ops\0", message: "Not needed." })

    const history = yield* docflow.history(id)
    expect(history).toMatchObject([
      { inputVersion: 1, event: "started", at: "1970-01-01T00:00:00.000Z" },
      { inputVersion: 1, attempt: 1, outcome: "discarded", worker: expect.stringContaining("host-a") },
      { inputVersion: 1, event: "failed", stage: "validate", reason: "memory_limit" },
      { inputVersion: 1, event: "retried", actor: "ops", message: "More memory.", at: "1970-01-01T00:01:00.000Z" },
      { inputVersion: 1, attempt: 2, outcome: "discarded", startedAt: "1970-01-01T00:01:00.000Z" },
      { inputVersion: 1, event: "rejected", reason: "corrupt" },
      { inputVersion: 2, event: "started" },
      { inputVersion: 2, attempt: 1, outcome: "succeeded", durationMs: 0, notes: { converterExit: "ok" } },
      { inputVersion: 2, event: "cancelled", actor: "ops", message: "Not needed." }
    ])
    expect(history.every(Schema.is(History.Entry))).toBe(true)
    expect(Schema.is(Document.Document)(yield* docflow.status(id))).toBe(true)
    expect(yield* docflow.attempts(id)).toEqual([history[7]])
    expect(yield* docflow.attempts(id, { stage: "preview" })).toEqual([])
    expect((yield* Effect.flip(docflow.attempts(id, { stage: "nope" }))).message).toContain("validate, preview")
  })

  describe("list", () => {
    test("finds documents by state, stage, reason, tenant and how long they are stuck", function* (given) {
      const faults = [undefined, converterError("pixel_limit"), converterError("converter_unavailable")]
      const converter = given.converter({ preview: (call) => faults[call - 1] })
      const docflow = yield* given.open({ converter })
      const worker = yield* docflow.work()
      for (const state of ["succeeded", "failed", "retrying"] as const) {
        const id = yield* docflow.add()
        yield* docflow.reaches(id, "preview", state)
        yield* docflow.reaches(id, state === "succeeded" ? "notify" : "metadata", "succeeded")
      }
      yield* docflow.wait(yield* docflow.add("corrupt"))
      yield* worker.stop
      yield* docflow.cancel(yield* docflow.add())
      yield* given.advance("20 minutes")
      yield* docflow.submit({ ...upload(), tenant: "acme" })

      const expectations = [
        [{}, [6, 5, 4, 3, 2, 1]],
        ...["completed", "failed", "running", "rejected", "cancelled", "queued"].map((state, n) => [
          { state },
          [n + 1]
        ]),
        [{ stage: "preview" }, [3, 2]],
        [{ stage: "validate" }, [6, 5, 4]],
        [{ stage: "preview", state: "failed" }, [2]],
        [{ reason: "converter_unavailable" }, [3]],
        [{ reason: "corrupt" }, [4]],
        [{ tenant: "acme" }, [6]],
        [{ stuckFor: "20 minutes" }, [3]],
        [{ stuckFor: "20 minutes", stage: "validate" }, []],
        [{ stuckFor: "2 hours" }, []]
      ]
      for (const [filter, numbers] of expectations) {
        expect(idsOf(yield* docflow.list(filter)), JSON.stringify(filter)).toEqual(numbers.map((n) => `doc_${n}`))
      }
    })

    test("pages through each document once, at its current version", function* ({ open }) {
      const docflow = yield* open()
      for (let n = 0; n < 4; n++) yield* docflow.add()
      yield* docflow.replace("doc_2", upload())
      const first = yield* docflow.list({ limit: 2 })
      yield* docflow.add()
      const last = yield* docflow.list({ limit: 2, cursor: first.next })
      expect([idsOf(first), idsOf(last), last.next]).toEqual([["doc_2", "doc_4"], ["doc_3", "doc_1"], undefined])
    })

    test("refuses a filter that makes no sense", function* ({ open }) {
      const docflow = yield* open()
      const durations = ["soon", Number.POSITIVE_INFINITY, "999999999 days"].map((stuckFor) => ({ stuckFor }))
      for (const filter of [{ limit: 0 }, { limit: 1.5 }, { limit: 1001 }, { reason: "\0" }, ...durations]) {
        expect((yield* Effect.flip(docflow.list(filter)))._tag).toBe("InvalidInput")
      }
    })
  })

  test("a process with the stock settings submits under the application's retry policy", function* (given) {
    const before = yield* given.open()
    yield* given.open({ retry: { validate: { maxAttempts: 1 } } })
    const converter = given.converter({ validate: () => converterError("converter_crashed") })
    const after = yield* given.open({ converter })
    yield* after.work()
    for (const id of [yield* before.add(), yield* after.add()]) {
      expect(yield* after.ended(id, "validate", 1)).toEqual(["exhausted converter_crashed"])
    }
  })
})
