// An installation in memory with an hour of history, and generated documents in every state.
import { Converter, Docflow, Engine, Notifier } from "docflow"
import { FileBlobs, NodeConverter } from "docflow/node"
import { MemoryStore } from "docflow/store-memory"
import { Effect, Layer, Schedule } from "effect"
import { corruptPdf, encryptedPdf, unsupportedFile } from "../../fixtures/index.mjs"
import { samples } from "../../fixtures/samples.mjs"
import { cron, jobs, marked, notifier, troubled } from "./application.mjs"

export const MINUTES = 60

export const layer = (folder) =>
  Layer.provideMerge(
    Docflow.layer({ knownQueues: ["mail"] }),
    Layer.mergeAll(
      MemoryStore.layer(),
      FileBlobs.layer(folder),
      Layer.scoped(Converter.Converter, Effect.map(NodeConverter.make(), troubled)),
      Layer.succeed(Notifier.Notifier, notifier)
    )
  )

const NAMES = Object.keys(samples)
const TENANTS = ["north", "south", "west"]

/** What goes wrong with the document of each minute. */
const TROUBLES = {
  9: "crash",
  14: "memory",
  21: "crash",
  22: "crash",
  30: "memory",
  35: "crash",
  50: "memory",
  55: "flaky"
}
const UNREADABLE = { 12: corruptPdf, 27: unsupportedFile, 44: corruptPdf, 57: encryptedPdf }

async function documentOf(minute) {
  const [stem, extension] = (TROUBLES[minute] ? "invoice.pdf" : NAMES[minute % NAMES.length]).split(".")
  const labels = {
    tenant: TENANTS[minute % 3],
    key: `upload-${2400 + minute}`,
    ref: minute % 19 === 18 ? "refused" : undefined
  }
  if (UNREADABLE[minute]) return { ...labels, filename: `scan-${minute}.pdf`, content: UNREADABLE[minute]() }
  const content = await samples[`${stem}.${extension}`]()
  return {
    ...labels,
    filename: `${stem}-${987 + minute}.${extension}`,
    content: TROUBLES[minute] ? marked(content, TROUBLES[minute]) : content
  }
}

/** Conversion takes real time, which a skip of the clock would stretch. */
const converted = (docflow) =>
  Effect.repeat(docflow.queues.list, {
    schedule: Schedule.spaced(20),
    until: (queues) => queues.every(({ due, queue, running }) => !(queue in Docflow.QUEUES) || due + running === 0)
  })

const history = Effect.fnUntraced(function* (docflow, engine, skip) {
  let batch = 0
  for (let minute = 0; minute < MINUTES; minute++) {
    yield* docflow.submit(yield* Effect.promise(() => documentOf(minute)))
    const load = 14 + 7 * Math.sin(minute / 6) + 16 * Math.exp(-(((minute - 41) / 4) ** 2)) + ((minute * 7) % 5)
    for (let each = 0; each < load; each++)
      yield* engine.start(jobs.index, { collection: TENANTS[each % 3], batch: ++batch })
    if (minute % 4 === 0) yield* engine.start(jobs.mail, { to: `billing@${TENANTS[minute % 3]}.example` })
    if (minute === MINUTES - 4) yield* engine.start(jobs.statement, { tenant: "north", month: "2025-03" })
    if (minute === MINUTES - 3) yield* docflow.queues.pause("mail")
    for (const seconds of [2, 2, 4, 8, 44]) yield* Effect.zipRight(converted(docflow), skip(seconds * 1000))
  }
})

export const seed = Effect.fnUntraced(function* (skip) {
  const [docflow, engine] = yield* Effect.all([Docflow.Docflow, Engine.Engine])
  const worker = { workflows: Object.values(jobs), cron, grace: 0, lease: "30 seconds", pollInterval: "3 seconds" }
  for (const name of ["worker-1", "worker-2"]) yield* Effect.forkScoped(docflow.work({ ...worker, name }))
  yield* docflow.queues.limit("conversion", { tenantConcurrency: 3 })
  yield* docflow.queues.limit("mail", { rate: { count: 100, per: "1 minute" } })
  yield* history(docflow, engine, skip)

  const add = (filename, content) =>
    Effect.map(docflow.submit({ filename, content, tenant: "north" }), ({ document }) => document.document)
  for (const to of ["accounts", "sales@west.example", "sales@south.example"]) yield* engine.start(jobs.mail, { to })
  yield* docflow.cron.pause("usage-weekly")
  const withdrawn = yield* add("agreement-draft.pdf", marked(samples["agreement.pdf"](), "stuck"))
  yield* add("annual-report.pdf", marked(samples["report.pdf"](), "stuck"))
  yield* Effect.sleep("2 seconds")
  yield* docflow.cancel(withdrawn, { actor: "admin", message: "Sent by mistake." })
  yield* docflow.queues.pause("validation")
  yield* add("invoice-1050.pdf", samples["invoice.pdf"]())
  yield* skip(20_000)
})
