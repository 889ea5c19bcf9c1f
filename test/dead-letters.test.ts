import { describe, expect } from "@effect/vitest"
import { Blobs, DeadLetters, Discard, Job, Notifier, Retry, Workflow } from "docflow"
import { Effect, Schema, Stream } from "effect"
import { MEMORY_AND_SQL, use } from "./support/backends.js"
import { converterError, makeInstallation, upload } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"
import { eventually, until } from "./support/time.js"

const TWICE = { preview: { maxAttempts: 2, delay: "1 minute", jitter: 0 } } as const
const ONCE = { preview: { maxAttempts: 1 } }
const down = { preview: () => converterError("converter_unavailable") }

const mail = Job.make("mail", {
  args: Schema.Struct({ to: Schema.String }),
  unique: { by: ["to"] },
  run: () => new Discard({ fault: "environment", reason: "no_address" })
})

const batch = Workflow.make("batch", { input: Schema.Null }).fanOut("each", {
  item: Schema.Number,
  retry: { maxAttempts: 3, delay: 0 },
  items: () => Effect.succeed([1, 2]),
  run: ({ item }) => (item === 2 ? new Retry({ reason: "jammed" }) : Effect.void)
})

const total = (docflow, count: number) => until(docflow.deadLetters.stats(), (stats) => stats.total === count)

/** Runs the scheduled job now, and gives its counts. */
const tend = Effect.fnUntraced(function* ({ engine, maintenance }) {
  const job = maintenance.jobs.find(({ plan }) => plan.workflow === "docflow.dead-letters")
  const { run } = yield* engine.start(job, null)
  return (yield* until(engine.get(run), (view) => view.run.state === "completed")).results.run
})

describe.each(MEMORY_AND_SQL)("dead letters on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation))

  test("an entry has the work, the error and every attempt, and no name", function* ({ advance, converter, open }) {
    const docflow = yield* open({ converter: converter(down), retry: TWICE })
    const { document } = yield* docflow.submit({ ...upload(), key: "k", tenant: "north" })
    yield* docflow.work({ name: "w" })
    yield* docflow.reaches("doc_1", "preview", "retrying")
    yield* docflow.reaches("doc_1", "metadata", "succeeded")
    expect(yield* Effect.flip(docflow.deadLetters.show("doc_1"))).toMatchObject({
      message: "doc_1 is not a dead letter: it is under way."
    })
    yield* advance("1 minute")
    yield* total(docflow, 1)

    const entry = yield* docflow.forTenant("north").deadLetters.show("k")
    expect(Schema.validateSync(DeadLetters.Entry)(entry)).toMatchObject({
      id: document.run,
      workflow: "document",
      document: "doc_1",
      tenant: "north",
      input: { document: "doc_1", version: 1 },
      stage: "preview",
      class: "exhausted",
      reason: "converter_unavailable",
      at: "1970-01-01T00:01:00.000Z",
      worker: expect.stringMatching(/^w#/),
      attempts: 2,
      retryTimeMs: 60_000,
      stages: { validate: "succeeded", preview: "failed", metadata: "succeeded", finalize: "waiting" },
      errors: [
        { attempt: 1, outcome: "temporary_failure", reason: "converter_unavailable" },
        { attempt: 2, outcome: "exhausted" }
      ]
    })
    expect(JSON.stringify(entry)).not.toContain("lease")
  })

  test("filters, pages and counts those of documents, jobs and workflows", function* ({ advance, converter, open }) {
    const docflow = yield* open({ converter: converter(down), retry: ONCE })
    const { deadLetters, engine } = docflow
    yield* docflow.work({ workflows: [mail, batch] })
    yield* docflow.add("corrupt")
    yield* docflow.add()
    yield* docflow.idle()
    yield* advance("1 minute")
    yield* engine.start(mail, { to: "a" }, { tenant: "north" })
    yield* engine.start(batch, null)
    const stats = yield* total(docflow, 3)
    expect(stats).toMatchObject({ oldest: "1970-01-01T00:00:00.000Z", newest: "1970-01-01T00:01:00.000Z" })
    expect(stats.byError.map((each) => `${each.class} ${each.reason} ${each.count}`)).toEqual([
      "discarded no_address 1",
      "exhausted converter_unavailable 1",
      "exhausted jammed 1"
    ])
    expect(stats.byStage.map(({ stage }) => stage)).toEqual(["each", "preview", "run"])

    const cases: Array<[DeadLetters.Filter, Array<string>]> = [
      [{}, ["batch", "mail", "document"]],
      [{ class: "exhausted" }, ["batch", "document"]],
      [{ reason: "no_address" }, ["mail"]],
      [{ stage: "preview" }, ["document"]],
      [{ stage: "metadata" }, []],
      [{ workflow: "batch" }, ["batch"]],
      [{ tenant: "north" }, ["mail"]],
      [{ since: new Date(60_000) }, ["batch", "mail"]],
      [{ until: new Date(60_000) }, ["document"]],
      [{ where: ({ attempts }) => attempts === 3 }, ["batch"]],
      [{ where: ({ attempts }) => attempts === 1 }, ["mail", "document"]]
    ]
    for (const [filter, expected] of cases) {
      const found: Array<string> = []
      let cursor: string | undefined
      do {
        const page = yield* deadLetters.list({ ...filter, limit: 1, cursor })
        found.push(...page.entries.map(({ workflow }) => workflow))
        cursor = page.next
      } while (cursor)
      expect(found).toEqual(expected)
      expect([...(yield* Stream.runCollect(deadLetters.export(filter)))].map(({ workflow }) => workflow)).toEqual(
        expected
      )
    }
    for (const bad of [{ class: "x" }, { reason: "" }, { since: new Date("x") }, { limit: 0 }]) {
      expect(yield* Effect.flip(deadLetters.list(bad))).toMatchObject({ _tag: "InvalidInput" })
    }
  })

  test("a tenant reaches only its own", function* ({ open }) {
    const docflow = yield* open()
    yield* docflow.work({ workflows: [mail] })
    const { run } = yield* docflow.engine.start(mail, { to: "a" }, { tenant: "north" })
    yield* total(docflow, 1)
    const south = docflow.forTenant("south")
    expect(yield* Effect.flip(docflow.deadLetters.remove({ ids: undefined, tenant: "north" }))).toMatchObject({
      _tag: "InvalidInput"
    })
    expect(yield* south.deadLetters.list({ tenant: "north" })).toEqual({ entries: [] })
    expect(yield* south.deadLetters.remove({ all: true })).toMatchObject({ matched: 0 })
    expect(yield* south.deadLetters.retry({ ids: [run] })).toMatchObject({ done: 0, failed: 1 })
    for (const call of [south.deadLetters.show(run), south.why(run)]) {
      expect(yield* Effect.flip(call)).toMatchObject({ _tag: "NotFound" })
    }
    const nobody = docflow.forTenant(undefined)
    for (const call of [
      nobody.deadLetters.stats(),
      nobody.deadLetters.retry({ all: true }),
      nobody.why(run),
      nobody.summary()
    ]) {
      expect(yield* Effect.flip(call)).toMatchObject({ _tag: "InvalidInput" })
    }
  })

  test("a redrive shares commits, goes on past a refusal, and is on record", function* ({ open }) {
    const docflow = yield* open()
    const { deadLetters, engine, link } = docflow
    const worker = yield* docflow.work({ workflows: [mail], queues: { default: 200 } })
    const starts = Array.from({ length: 520 }, (_, index) => ({ input: { to: `${index}` } }))
    const [taken, other] = yield* engine.startMany(mail, starts)
    yield* total(docflow, 520)
    yield* worker.stop
    yield* engine.start(mail, { to: "0" })

    expect(yield* Effect.flip(deadLetters.retry({}))).toMatchObject({ _tag: "InvalidInput" })
    expect(yield* deadLetters.retry({ ids: [] })).toMatchObject({ matched: 0 })
    expect(yield* deadLetters.retry({ all: true, dryRun: true })).toMatchObject({ matched: 520, done: 0 })
    let commits = 0
    link.loseReply(() => void commits++)
    expect(yield* deadLetters.retry({ workflow: "mail", actor: "ann", message: "mended" })).toMatchObject({
      matched: 520,
      done: 519,
      failures: [{ id: taken.run, message: expect.stringContaining("holds its unique key") }]
    })
    expect(commits).toBeLessThan(260)
    expect((yield* docflow.jobs.history(other.run)).at(-1)).toMatchObject({ event: "retried", actor: "ann" })
    expect((yield* docflow.actions()).actions).toMatchObject([
      { action: "dlq retry", actor: "ann", message: "mended", details: { workflow: "mail", done: 519, failed: 1 } }
    ])
  })

  test("a removed one stays failed, can be retried, and returns if it fails again", function* ({ converter, open }) {
    const docflow = yield* open({ converter: converter(down), retry: ONCE })
    const { deadLetters } = docflow
    yield* docflow.work()
    const id = yield* docflow.add()
    yield* total(docflow, 1)
    expect(yield* deadLetters.remove({ ids: [id, "doc_9"], actor: "ann" })).toMatchObject({ done: 1, failed: 1 })
    expect(yield* deadLetters.stats()).toEqual({ total: 0, byError: [], byStage: [] })
    expect(yield* docflow.status(id)).toMatchObject({ state: "failed" })
    expect(yield* docflow.history(id)).toContainEqual(expect.objectContaining({ event: "dismissed", actor: "ann" }))
    expect(yield* deadLetters.retry({ all: true, removed: true })).toMatchObject({ done: 1 })
    yield* total(docflow, 1)
    expect(yield* deadLetters.show(id)).toMatchObject({ attempts: 2, removed: undefined })
  })

  test("an event that is no longer true leaves, and one that is true is resent", function* ({ converter, open }) {
    const sent: Array<string> = []
    let refusing = true
    const notifier: Notifier.Service = {
      external: true,
      send: ({ body }) =>
        refusing
          ? new Notifier.NotifierError({ reason: "receiver_refused", message: "HTTP 400" })
          : Effect.sync(() => `${sent.push(`${JSON.parse(body).type} ${JSON.parse(body).data.document}`)}`)
    }
    const preview = () => (refusing ? down.preview() : undefined)
    const docflow = yield* open({
      converter: converter({ preview }),
      notifier,
      retry: ONCE,
      events: ["failed", "rejected"]
    })
    yield* docflow.work()
    for (const text of ["a", "b", "c", "corrupt"]) yield* docflow.add(text)
    yield* total(docflow, 7)
    expect((yield* docflow.why("doc_4")).blockers).toMatchObject([
      { kind: "rejected" },
      { kind: "failed", stage: "announce", remedy: expect.stringMatching(/^docflow dlq retry \S+-rejected$/) }
    ])
    refusing = false

    yield* docflow.retry("doc_1")
    expect(yield* docflow.deadLetters.stats()).toMatchObject({ total: 5 })
    yield* docflow.replace("doc_2", upload("new"))
    expect(yield* tend(docflow)).toEqual({ outdated: 1, exported: 0 })
    expect(yield* docflow.deadLetters.retry({ all: true })).toMatchObject({ done: 2, outdated: 1 })
    yield* docflow.idle()
    expect(yield* docflow.deadLetters.retry({ all: true, removed: true })).toMatchObject({
      done: 0,
      outdated: 3,
      failed: 0
    })
    expect(sent.sort()).toEqual([1, 2, 3].map((n) => `document.completed doc_${n}`).concat("document.rejected doc_4"))
    expect(yield* docflow.deadLetters.stats()).toMatchObject({ total: 0 })
  })

  test("the hook outlives the worker that failed, and its own failure", function* ({ advance, converter, open }) {
    const calls: Array<DeadLetters.Added> = []
    const onDeadLetter = (added) => (calls.push(added) === 1 ? new Retry({ reason: "pager_down" }) : Effect.void)
    const application = yield* open({ onDeadLetter, retry: ONCE })
    const stock = yield* open({ converter: converter(down) })
    const worker = yield* stock.work()
    const id = yield* stock.add()
    const { run } = yield* stock.wait(id)
    yield* worker.stop

    yield* application.work()
    yield* until(application.why(id), ({ blockers }) => blockers.some(({ kind }) => kind === "retry_delay"))
    yield* advance("1 second")
    yield* eventually(() => calls.length === 2)
    expect(calls[1]).toMatchObject({ id: run, document: id, stage: "preview", reason: "converter_unavailable" })
  })

  for (const order of ["before", "after"]) {
    test(`the hook holds when a process with only retry opens ${order} it`, function* ({ converter, open }) {
      const calls: Array<string> = []
      const onDeadLetter = ({ document }) => Effect.sync(() => calls.push(document))
      const refusing = converter({ preview: () => converterError("pixel_limit") })
      if (order === "before") yield* open({ retry: ONCE })
      const application = yield* open({ onDeadLetter, converter: refusing })
      if (order === "after") yield* open({ retry: ONCE })
      const id = yield* application.add()
      yield* application.work()
      yield* application.idle()
      expect(calls).toEqual([id])
    })
  }

  test("the cap exports the oldest before they leave", function* ({ advance, blobs, converter, keys, open, textAt }) {
    let full = true
    const put = (key, content) =>
      full && key.startsWith("dead-letters/")
        ? new Blobs.BlobError({ reason: "disk_full", message: "full" })
        : blobs.put(key, content)
    const docflow = yield* open({
      converter: converter(down),
      retry: ONCE,
      maxDeadLetters: 1,
      blobs: { ...blobs, put }
    })
    yield* docflow.work({ workflows: [mail], maintenance: false })
    yield* docflow.add()
    yield* docflow.idle()
    for (const [index, to] of ["a", "b"].entries()) {
      yield* advance("1 second")
      yield* docflow.engine.start(mail, { to }, { tenant: "nörth/1" })
      yield* total(docflow, index + 2)
    }
    const tending = yield* Effect.fork(tend(docflow))
    yield* until(docflow.jobs.list({ reason: "disk_full" }), ({ jobs }) => jobs.length > 0)
    expect(yield* docflow.deadLetters.stats()).toMatchObject({ total: 3 })
    full = false
    yield* advance("1 second")
    expect(yield* tending).toEqual({ outdated: 0, exported: 2 })

    expect((yield* docflow.deadLetters.list()).entries).toMatchObject([{ input: { to: "b" } }])
    const [ofDocument, ofJob] = keys("dead-letters/").sort()
    expect([ofDocument, ofJob]).toEqual([
      expect.stringMatching(/^dead-letters\/doc_1\//),
      expect.stringMatching(/^dead-letters\/jobs-[0-9a-f]{64}\//)
    ])
    expect(JSON.parse(yield* textAt(ofDocument))).toMatchObject({ document: "doc_1", errors: [{ attempt: 1 }] })
    expect(yield* docflow.retry("doc_1")).toMatchObject({ document: "doc_1" })
  })
})
