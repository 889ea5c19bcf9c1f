// Brings an installation into every state, and leaves its worker in the middle of a document, a job, an item and a webhook.
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schedule from "effect/Schedule"
import { bytes } from "./application.mjs"

const BY = { actor: "operator", message: "for the record" }

const until = (read, accept) =>
  Effect.repeat(read, { until: (value) => Boolean(accept(value)), schedule: Schedule.spaced(20) }).pipe(
    Effect.timeoutFail({ duration: "1 minute", onTimeout: () => new Error(`Never ${accept}`) })
  )

const fileOf = (name) => ({ filename: `${name} "ü" \\ 日本's.pdf`, content: bytes(name) })

/** Each has its name as its key and its content. */
const addDocuments = Effect.fnUntraced(function* ({ docflow, engine, notifier }) {
  const submit = (key, more) =>
    Effect.map(docflow.submit({ key, ...fileOf(key), ...more }), ({ document }) => document.document)
  const reaches = (key, stage, state) => until(docflow.status(key), ({ stages }) => stages[stage].state === state)

  for (const key of ["completed", "rejected", "replaced", "deleted"]) yield* docflow.wait(yield* submit(key))
  yield* docflow.wait(yield* submit("tenant's", { tenant: "acme", ref: "order 7", pages: "all" }))
  const [rebuild] = (yield* docflow.reprocess({ document: "completed", stage: "pages", ...BY })).documents
  yield* engine.wait(rebuild.run)
  yield* docflow.replace("replaced", { ...fileOf("replacement"), ...BY })
  yield* docflow.wait("replaced")
  yield* docflow.delete("deleted", BY)
  for (const key of ["failed", "retrying", "running"]) {
    yield* submit(key)
    yield* reaches(key, "preview", key)
    for (const stage of ["metadata", "caption"]) yield* reaches(key, stage, "succeeded")
  }
  yield* submit("notifying")
  yield* until(
    Effect.sync(() => notifier.calls),
    (calls) => calls.some(({ body }) => body.includes("notifying"))
  )
  yield* docflow.queues.pause("validation", BY)
  yield* submit("queued")
  yield* docflow.cancel(yield* submit("cancelled"), BY)
})

const addJobs = Effect.fnUntraced(function* ({ chorus, docflow, engine, shout, whisper }) {
  const start = (name, options) => Effect.map(engine.start(shout, { name }, options), ({ run }) => run)
  for (const state of ["completed", "rejected", "failed", "retrying", "running"]) {
    yield* until(docflow.jobs.show(yield* start(state, { tags: [state] })), (view) => view.state === state)
  }
  const [removed, holding] = [yield* start("removed"), yield* start("holding", { tenant: "held" })]
  yield* until(docflow.jobs.show(holding), ({ state }) => state === "retrying")
  yield* engine.wait(removed)
  yield* docflow.deadLetters.remove({ ids: [removed], ...BY })
  yield* docflow.queues.limit("rationed", { rate: { count: 1, per: "1 day" } }, BY)
  yield* engine.wait((yield* engine.start(whisper, null)).run)
  yield* engine.start(whisper, null)
  yield* start('scheduled \0 "\\', { delay: "10 minutes", priority: 5, tenant: "acme" })
  yield* docflow.jobs.cancel(yield* start("cancelled", { delay: "1 day" }), BY)
  const { run } = yield* engine.start(chorus, ["alto", "running", "retrying", "bass"])
  yield* until(docflow.jobs.history(run), (entries) => entries.filter(({ item }) => item).length >= 3)
  yield* until(docflow.cron.list, (views) => views.some(({ name }) => name === "paused"))
  yield* docflow.cron.pause("paused", BY)
  yield* docflow.queues.limit("default", { concurrency: 3, tenantConcurrency: 2 }, BY)
  yield* docflow.queues.scale("conversion", 2, BY)
  return run
})

const addUploads = Effect.fnUntraced(function* ({ docflow: { uploads } }) {
  const create = (key) => Effect.map(uploads.create({ key, filename: `${key}.pdf`, ttl: "1 day" }), ({ id }) => id)
  const ids = yield* Effect.forEach(["open", "written", "aborted", "uploaded"], create)
  const [, written, aborted, uploaded] = ids
  for (const id of [written, uploaded]) yield* uploads.write(id, { content: bytes("written") })
  yield* uploads.abort(aborted, BY)
  yield* uploads.complete(uploaded)
  return ids
})

/** Gives what a later test must know and cannot read. */
export const populate = Effect.fnUntraced(function* (application) {
  const { docflow, eventLog, notifier, reader } = application
  yield* application.work
  yield* addDocuments(application)
  const fanOut = yield* addJobs(application)
  const uploads = yield* addUploads(application)
  const { secret } = yield* docflow.tokens.create({ name: "reader", roles: ["read"], tenant: "acme", ...BY })
  yield* docflow.retention.set({ documents: "365 days" }, BY)
  // The deletion leaves jobs, which would go on changing what is about to be read.
  yield* until(reader.queues, (loads) =>
    loads.every(({ due, queue, running }) => queue !== "maintenance" || due + running === 0)
  )
  const { key, body } = notifier.calls.at(-1)
  // As an installation without a webhook has.
  yield* eventLog.send(notifier.calls[0])
  const signature = yield* docflow.tokens.sign(uploads[0])
  return { fanOut, uploads, signature, secret: Redacted.value(secret), unconfirmed: { key, body } }
})
