import { describe, expect } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { MEMORY_AND_SQL, memoryDatabase, use } from "./support/backends.js"
import { converterError, makeInstallation, upload, webhook } from "./support/installation.js"
import { rateLimited } from "./support/receiver.js"
import { scenarios } from "./support/scenario.js"

const STOPS = ["rejected", "failed", "cancelled"] as const
const eventsOf = (docflow) => Effect.map(Stream.runCollect(docflow.eventLog), (events) => [...events])
const distinct = (receiver) => new Set(receiver.requests.map(({ body, key }) => key + body)).size

describe.each(MEMORY_AND_SQL)("on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation))

  describe("a notification", () => {
    test("that was accepted and then timed out is sent again, the same", function* ({ advance, open }) {
      const { notifier, receiver } = yield* webhook(["hang"])
      const docflow = yield* open({ notifier })
      const id = yield* docflow.add()
      yield* docflow.work()
      const { key } = yield* receiver.request(1)
      yield* advance("15 seconds")
      expect((yield* docflow.reaches(id, "notify", "retrying")).notification).toEqual({ key, state: "attempted" })
      yield* advance("1 second")
      expect((yield* docflow.wait(id)).notification).toEqual({ key, state: "confirmed", receipt: "HTTP 204" })
      expect(yield* docflow.outcomes(id, "notify")).toEqual(["temporary_failure receiver_timeout", "succeeded"])
      expect([receiver.requests.length, distinct(receiver)]).toEqual([2, 1])
    })

    test("waits as long as a 429 asks, and uses no attempt on it", function* ({ advance, open }) {
      const { notifier } = yield* webhook(rateLimited(2, 120))
      const docflow = yield* open({ notifier, retry: { notify: { maxAttempts: 1 } } })
      const id = yield* docflow.add()
      yield* docflow.work()
      for (const attempt of [1, 2]) {
        const { stages } = yield* docflow.reaches(id, "notify", "retrying", attempt)
        expect(Date.parse(stages.notify.nextAttemptAt)).toBe(attempt * 120_000)
        yield* advance("120 seconds")
      }
      yield* docflow.wait(id)
      const snoozed = "snoozed receiver_rate_limited"
      expect(yield* docflow.outcomes(id, "notify")).toEqual([snoozed, snoozed, "succeeded"])
    })

    test("goes at once when an operator retries it during a 429's wait", function* ({ open }) {
      const { notifier } = yield* webhook(rateLimited(1, 3600))
      const docflow = yield* open({ notifier })
      const id = yield* docflow.add()
      yield* docflow.work()
      yield* docflow.reaches(id, "notify", "retrying")
      yield* docflow.retry(id)
      expect((yield* docflow.wait(id)).state).toBe("completed")
    })

    test("fails once 429s would keep it waiting for more than a day", function* ({ advance, open }) {
      const { notifier } = yield* webhook(rateLimited(2, 13 * 3600))
      const docflow = yield* open({ notifier })
      const id = yield* docflow.add()
      const { stop } = yield* docflow.work()
      yield* docflow.reaches(id, "notify", "retrying")
      // A worker would wake twice a minute meanwhile, to prune.
      yield* Effect.all([stop, advance("13 hours"), docflow.work()])
      expect(yield* docflow.wait(id)).toMatchObject({ state: "failed", reason: "receiver_rate_limited" })
      expect((yield* docflow.outcomes(id, "notify")).at(-1)).toBe("exhausted receiver_rate_limited")
    })

    test("is retried after a 5xx or a dropped connection", function* ({ advance, open }) {
      const { notifier, receiver } = yield* webhook([{ status: 503 }, "drop"])
      const docflow = yield* open({ notifier })
      const id = yield* docflow.add()
      yield* docflow.work()
      for (const attempt of [1, 2]) {
        yield* docflow.reaches(id, "notify", "retrying", attempt)
        yield* advance("2 seconds")
      }
      yield* docflow.wait(id)
      const failure = "temporary_failure receiver_unavailable"
      expect(yield* docflow.outcomes(id, "notify")).toEqual([failure, failure, "succeeded"])
      expect(distinct(receiver)).toBe(1)
    })

    test("that is refused fails the document, and a retry sends the same again", function* ({ advance, open }) {
      const { notifier, receiver } = yield* webhook([{ status: 401 }])
      const docflow = yield* open({ notifier })
      const id = yield* docflow.add()
      yield* docflow.work()
      const message = expect.stringContaining("HTTP 401")
      expect(yield* docflow.wait(id)).toMatchObject({ state: "failed", reason: "receiver_refused", message })
      yield* advance("1 hour")
      yield* docflow.retry(id)
      expect(yield* docflow.wait(id)).toMatchObject({ state: "completed", stages: { finalize: { attempts: 1 } } })
      expect([receiver.requests.length, distinct(receiver)]).toEqual([2, 1])
    })

    test("that is in flight at a cancel may have arrived, and the history says so", function* ({ open }) {
      const { notifier, receiver } = yield* webhook(["hang"])
      const docflow = yield* open({ notifier })
      const id = yield* docflow.add()
      yield* docflow.work()
      const { disconnected } = yield* receiver.request(1)
      expect(yield* docflow.cancel(id)).toMatchObject({ state: "cancelled", notification: { state: "attempted" } })
      yield* disconnected
      yield* docflow.ended(id, "notify", 1)
      expect((yield* docflow.history(id)).at(-1).message).toContain("may have arrived")
    })

    test("has a key that no other version or installation has", function* ({ open }) {
      const { notifier, receiver } = yield* webhook()
      const other = yield* makeInstallation(yield* memoryDatabase)
      for (const docflow of [yield* open({ notifier }), yield* other.open({ notifier })]) {
        yield* docflow.work()
        yield* docflow.wait(yield* docflow.add())
        yield* docflow.replace("doc_1", upload())
        yield* docflow.wait("doc_1")
      }
      expect(receiver.keys()).toHaveLength(4)
    })
  })

  describe("events for documents that stop", () => {
    /** Makes a document that is cancelled, one that fails, and one that is rejected, replaced twice and completed. */
    const stopEachWay = Effect.fnUntraced(function* ({ converter, open }, options) {
      const preview = (call: number) => (call === 1 ? converterError("pixel_limit") : undefined)
      const docflow = yield* open({ ...options, converter: converter({ preview }) })
      yield* docflow.cancel(yield* docflow.add())
      const worker = yield* docflow.work()
      yield* docflow.idle([yield* docflow.add()])
      yield* docflow.add("corrupt")
      yield* docflow.idle()
      yield* worker.stop
      for (const text of ["replaced at once", "good"]) yield* docflow.replace("doc_3", upload(text))
      yield* docflow.work()
      yield* docflow.idle()
      return docflow
    })
    const summary = (events) => events.map(({ data, type }) => `${data.document} ${type} ${data.reason}`).sort()
    const all = [
      "doc_1 document.cancelled cancelled_by_operator",
      "doc_2 document.failed pixel_limit",
      "doc_3 document.completed undefined",
      "doc_3 document.rejected corrupt"
    ]

    for (const [events, expected] of [
      [undefined, [all[2]]],
      [["failed"], [all[1], all[2]]],
      [STOPS, all]
    ]) {
      test(`are sent, each under its own key, only if asked for: ${events ?? "none"}`, function* (given) {
        const { bodies, notifier, receiver } = yield* webhook()
        const docflow = yield* stopEachWay(given, { notifier, events })
        expect(summary(bodies())).toEqual(expected)
        expect(receiver.keys()).toHaveLength(expected.length)
        expect(yield* eventsOf(docflow)).toEqual([])
      })
    }

    test("may name completed, and a misspelt one is refused before it is remembered", function* ({ open }) {
      const { notifier } = yield* webhook()
      const refusal = yield* Effect.catchAllDefect(open({ notifier, events: ["faild"] }), Effect.succeed)
      expect(String(refusal)).toContain("events must be a list of")
      yield* open({ notifier, events: ["completed", "failed"] })
      yield* open({ notifier, events: ["rejected"] })
    })

    test("go to the event log where there is no webhook", function* (given) {
      expect(summary(yield* eventsOf(yield* stopEachWay(given, { events: STOPS })))).toEqual(all)
    })

    test("are still sent by a worker that was not given the list", function* ({ open }) {
      const { bodies, notifier } = yield* webhook()
      yield* open({ notifier, events: ["rejected"] })
      const docflow = yield* open({ notifier })
      yield* docflow.add("corrupt")
      yield* docflow.work()
      yield* docflow.idle()
      expect(bodies()).toMatchObject([{ type: "document.rejected" }])
    })

    test("are sent again by a retry, if they were refused", function* ({ open }) {
      const { notifier, receiver } = yield* webhook([{ status: 404 }])
      const docflow = yield* open({ notifier, events: STOPS })
      const id = yield* docflow.add("corrupt")
      yield* docflow.work()
      yield* docflow.idle()
      expect((yield* docflow.history(id)).at(-1)).toMatchObject({ stage: "announce", reason: "receiver_refused" })
      expect((yield* docflow.retry(id)).state).toBe("rejected")
      yield* docflow.idle()
      expect([receiver.requests.length, distinct(receiver)]).toEqual([2, 1])
    })

    test("are not sent again once they are no longer true", function* ({ open }) {
      const { bodies, notifier } = yield* webhook([{ status: 400 }, { status: 400 }])
      const docflow = yield* open({ notifier, events: STOPS })
      const id = yield* docflow.add()
      yield* docflow.work()
      yield* docflow.idle()
      yield* docflow.retry(id)
      yield* docflow.idle()
      expect((yield* Effect.flip(docflow.retry(id)))._tag).toBe("NotAllowed")
      expect(bodies().map(({ type }) => type)).toEqual(["document.completed", "document.failed", "document.completed"])
    })

    test("bear the time of the stop, though the document has been retried since", function* (given) {
      const converter = given.converter({
        validate: (call) => (call === 1 ? converterError("memory_limit") : undefined)
      })
      const docflow = yield* given.open({ converter, events: STOPS })
      const id = yield* docflow.add()
      yield* Effect.all([docflow.work({ queues: { validation: 1 } }), docflow.wait(id), given.advance("1 second")])
      yield* Effect.all([docflow.retry(id), docflow.work(), docflow.idle()])
      const events = (yield* eventsOf(docflow)).map(({ timestamp, type }) => `${Date.parse(timestamp)} ${type}`)
      expect(events.sort()).toEqual(["0 document.failed", "1000 document.completed"])
    })

    test("describe the version that stopped, though it has been replaced since", function* ({ open }) {
      const docflow = yield* open({ events: STOPS })
      yield* docflow.submit({ ...upload("corrupt"), filename: "bad.pdf" })
      yield* docflow.work({ queues: { validation: 1 } })
      yield* docflow.wait("doc_1")
      yield* docflow.replace("doc_1", { ...upload("good"), filename: "good.pdf" })
      yield* docflow.work()
      yield* docflow.idle()
      const events = (yield* eventsOf(docflow)).map(({ data }) => `${data.inputVersion} ${data.state} ${data.filename}`)
      expect(events.sort()).toEqual(["1 rejected bad.pdf", "2 completed good.pdf"])
    })
  })

  describe("the event log", () => {
    test("has one entry for a key, though a reply was lost", function* ({ advance, open }) {
      const docflow = yield* open()
      const id = yield* docflow.add()
      docflow.link.loseReply(({ changes }) => changes[0]?.record?.kind === "event")
      yield* docflow.work()
      yield* docflow.reaches(id, "notify", "retrying")
      yield* advance("1 second")
      const { metadata, notification } = yield* docflow.wait(id)
      expect(yield* eventsOf(docflow)).toMatchObject([{ key: notification.key, data: { document: id, metadata } }])
    })

    test("is read in order, past the end of a page", function* ({ open }) {
      const docflow = yield* open()
      yield* docflow.work()
      yield* docflow.wait(yield* docflow.add())
      const [{ key, ...body }] = yield* eventsOf(docflow)
      const keys = Array.from({ length: 501 }, (_, n) => `msg_${n}`)
      yield* Effect.forEach(keys, (key) => docflow.notifier.send({ key, body: JSON.stringify(body) }))
      expect((yield* eventsOf(docflow)).map((event) => event.key)).toEqual([key, ...keys])
    })
  })

  describe("once an installation has a webhook, a worker without one", () => {
    test("claims no notification, even if it was started before", function* ({ open }) {
      const { bodies, notifier } = yield* webhook()
      const plain = yield* open()
      yield* plain.work()
      const hooked = yield* open({ notifier, events: STOPS })
      yield* plain.wait(yield* plain.add("corrupt"))
      const id = yield* plain.add()
      // The commit that queues a notification would also have claimed it.
      const { notification, stages } = yield* plain.reaches(id, "finalize", "succeeded")
      expect([notification.state, stages.notify.state]).toEqual(["prepared", "queued"])

      yield* hooked.work()
      yield* plain.idle()
      expect(
        bodies()
          .map(({ type }) => type)
          .sort()
      ).toEqual(["document.completed", "document.rejected"])
      expect(yield* eventsOf(plain)).toEqual([])
    })

    test("says so, and delivers to the event log once the webhook is forgotten", function* ({ advance, logs, open }) {
      yield* open({ notifier: (yield* webhook()).notifier })
      const plain = yield* open()
      const id = yield* plain.add()
      yield* plain.work()
      yield* plain.reaches(id, "notify", "queued")
      expect(logs).toEqual([expect.stringContaining("DOCFLOW_WEBHOOK_URL")])
      yield* plain.forgetWebhook()
      yield* advance(0)
      expect((yield* plain.wait(id)).notification.receipt).toBe("event log")
    })
  })
})
