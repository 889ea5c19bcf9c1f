import { describe, expect } from "@effect/vitest"
import { Diagnosis, Job, Snooze, Stages } from "docflow"
import { Effect, Schema } from "effect"
import { MEMORY_AND_SQL, use } from "./support/backends.js"
import { converterError, makeInstallation, upload, webhook } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"

const block = Job.make("block", { args: Schema.Null, queue: "slow", concurrency: 1, run: () => Effect.never })
const polite = Job.make("polite", {
  args: Schema.Null,
  run: () => new Snooze({ reason: "rate_limited", delay: "1 hour", hold: "tenant" })
})

/** Waits until these are the kinds of its blockers, other than dependencies, and gives the first. */
const blockedBy = (docflow, id: string, ...kinds: Array<Diagnosis.Kind>) =>
  Effect.map(
    until(
      Effect.map(docflow.why(id), Schema.validateSync(Diagnosis.Explanation)),
      ({ blockers }) => `${blockers.map(({ kind }) => kind).filter((kind) => kind !== "dependency")}` === `${kinds}`
    ),
    ({ blockers }) => blockers[0]
  )

describe.each(MEMORY_AND_SQL)("diagnosis on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation))

  test("follows a document through each blocker to its end", function* ({ advance, converter, open }) {
    const preview = (call: number) => (call <= 2 ? converterError("converter_unavailable") : undefined)
    const retry = { preview: { maxAttempts: 2, delay: "1 hour", jitter: 0 } } as const
    const docflow = yield* open({ converter: converter({ preview }), retry })
    const id = yield* docflow.add()
    expect(yield* docflow.why(id)).toMatchObject({
      document: id,
      state: "queued",
      blockers: [
        { kind: "no_worker", stage: "validate", remedy: "docflow work" },
        { kind: "dependency", stage: "preview", message: "It waits for validate." },
        { stage: "metadata" },
        { stage: "finalize", message: "It waits for preview, metadata." },
        { stage: "notify" }
      ]
    })
    expect(yield* docflow.why(`${(yield* docflow.status(id)).stages.validate.job}`)).toMatchObject({ document: id })
    yield* docflow.work({ name: "first", queues: { validation: 1, metadata: 2 } })
    yield* docflow.reaches(id, "metadata", "succeeded")
    expect((yield* blockedBy(docflow, id, "no_worker")).message).toBe("No live worker serves the queue conversion.")
    expect(yield* docflow.workers).toMatchObject([
      { id: expect.stringMatching(/^first#/), running: 0, queues: [{ queue: "validation" }, { limit: 2 }] }
    ])

    yield* docflow.queues.pause("conversion")
    yield* docflow.work({ maintenance: false })
    expect((yield* blockedBy(docflow, id, "queue_paused")).remedy).toBe("docflow queues resume conversion")
    yield* docflow.queues.resume("conversion")
    expect(yield* blockedBy(docflow, id, "retry_delay")).toMatchObject({ until: "1970-01-01T01:00:00.000Z" })
    expect((yield* docflow.summary()).retrying).toMatchObject([{ stage: "preview", count: 1 }])

    yield* advance("20 minutes")
    const stuck = (stuckFor) => Effect.map(docflow.list({ stuckFor }), ({ documents }) => documents.length)
    expect([yield* stuck("20 minutes"), yield* stuck("21 minutes")]).toEqual([1, 0])
    yield* docflow.retry(id)
    expect((yield* blockedBy(docflow, id, "failed")).remedy).toBe(`docflow retry ${id}`)
    expect(yield* stuck("1 minute")).toBe(0)
    yield* docflow.retry(id)
    expect((yield* blockedBy(docflow, id, "completed")).remedy).toBeUndefined()
  })

  test("tells a stage that no worker knows from a webhook that none has", function* ({ open }) {
    const stages = Stages.make().stage("scan", { queue: "metadata", run: () => Effect.void })
    const id = yield* (yield* open({ stages, notifier: (yield* webhook()).notifier })).add()
    const stock = yield* open()
    yield* stock.work()
    expect((yield* blockedBy(stock, id, "unknown_stage")).message).toContain("document/scan")
    yield* (yield* open({ stages })).work()
    expect(yield* blockedBy(stock, id, "no_webhook")).toMatchObject({ stage: "notify" })
    yield* stock.forgetWebhook()
    yield* blockedBy(stock, id, "completed")
  })

  test("explains a job that runs, waits its turn, is limited, or has lost its worker", function* ({ advance, open }) {
    const [docflow, other] = [yield* open(), yield* open()]
    const start = (options?) => Effect.map(docflow.engine.start(block, null, options), ({ run }) => run)
    const first = yield* start()
    yield* other.work({ name: "w", workflows: [block], queues: { slow: 1 }, lease: "1 minute" })
    expect((yield* blockedBy(docflow, first, "running")).message).toMatch(/on w#\w+ since 1970-01-01T00:00:00/)
    const second = yield* start()
    expect((yield* blockedBy(docflow, second, "queued")).remedy).toBe("docflow queues scale slow 2")
    yield* docflow.queues.limit("slow", { concurrency: 1, tenantConcurrency: 5 })
    expect((yield* blockedBy(docflow, second, "limit")).remedy).toBe("docflow queues limit slow --concurrency none")
    yield* blockedBy(docflow, yield* start({ delay: "1 day" }), "scheduled")
    yield* docflow.engine.cancel(second)
    expect((yield* blockedBy(docflow, second, "cancelled")).remedy).toBeUndefined()

    other.link.freeze()
    yield* advance("2 minutes")
    expect((yield* blockedBy(docflow, first, "worker_lost")).remedy).toBe("docflow work")
    expect(yield* docflow.workers).toEqual([])
  })

  test("names a hold only to the tenant that it holds, and a job that is gone", function* ({ open }) {
    const docflow = yield* open()
    const start = (tenant) => Effect.map(docflow.engine.start(polite, null, { tenant }), ({ run }) => run)
    const worker = yield* docflow.work({ workflows: [polite] })
    const held = yield* start("north")
    expect((yield* blockedBy(docflow, held, "retry_delay", "queue_held")).remedy).toBe(`docflow jobs retry ${held}`)
    yield* worker.stop
    yield* blockedBy(docflow, yield* start("south"), "no_worker")

    const view = { ...(yield* docflow.engine.get(held)), jobs: [] }
    expect(Diagnosis.blockersOf({ view, plan: polite.plan, now: 0, queues: [], workers: [] })).toMatchObject([
      { kind: "missing_job", remedy: "docflow doctor --fix" }
    ])
  })

  test("sums up the reasons of current versions, commonest first", function* ({ converter, open }) {
    const preview = (call: number) => converterError(call === 1 ? "pixel_limit" : "memory_limit")
    const docflow = yield* open({ converter: converter({ preview }) })
    for (const text of ["a", "b", "corrupt"]) yield* docflow.add(text)
    yield* docflow.submit({ ...upload("corrupt"), tenant: "north" })
    yield* docflow.work()
    yield* docflow.idle()
    yield* docflow.replace("doc_3", upload("c"))
    yield* docflow.idle()
    expect(yield* docflow.summary()).toMatchObject({
      failed: [
        { stage: "preview", reason: "memory_limit", count: 2 },
        { reason: "pixel_limit", count: 1 }
      ],
      rejected: [{ stage: "validate", reason: "corrupt", count: 1 }],
      retrying: []
    })
    expect(yield* docflow.forTenant("north").summary()).toMatchObject({ failed: [], rejected: [{ count: 1 }] })
    expect(yield* docflow.summary({ since: new Date(1) })).toEqual({ failed: [], rejected: [], retrying: [] })
    expect((yield* blockedBy(docflow, "doc_4", "rejected")).remedy).toBe("docflow replace doc_4 <file>")
  })

  test("has an action on record before it takes effect", function* ({ open }) {
    const { actions, link, queues } = yield* open()
    const stalled = yield* link.stall(({ changes }) => changes[0].record?.kind === "queue")
    const pausing = yield* Effect.fork(queues.pause("conversion", { actor: "ann" }))
    yield* stalled.reached
    expect((yield* actions()).actions).toMatchObject([{ action: "queues pause", actor: "ann", unfinished: true }])
    yield* Effect.zipRight(stalled.release, pausing)
    expect((yield* actions()).actions.map(({ unfinished }) => unfinished)).toEqual([undefined])
  })

  test("keeps who steered a queue and why, newest first, once though a reply is lost", function* ({ open }) {
    const { actions, link, queues } = yield* open({ knownQueues: ["mail"] })
    link.loseReply(({ changes }) => changes[0].record?.kind === "action")
    yield* queues.pause("mail", { actor: "ann", message: "provider down\u0000" })
    yield* queues.pause("mail", { actor: "bob" })
    yield* queues.limit("mail", { rate: { count: 5, per: "1 minute" }, concurrency: null })
    const first = yield* actions({ limit: 1 })
    expect(first.actions).toMatchObject([{ action: "queues limit", details: { rate: "5/60s", concurrency: "none" } }])
    expect(yield* actions({ cursor: first.next })).toMatchObject({
      actions: [{ action: "queues pause", target: "mail", actor: "ann", message: "provider down" }],
      next: undefined
    })
    expect(link.repliesLost()).toBe(1)
  })
})
