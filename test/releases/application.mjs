// The application that writes each release's installation and later finishes its work. It follows today's API, but its
// names, arguments and results must go on fitting what every release has stored.
import {
  Blobs,
  Converter,
  Cron,
  Discard,
  Docflow,
  Engine,
  EventLog,
  Job,
  Notifier,
  Reader,
  Retry,
  Snooze,
  Stages,
  Store,
  Telemetry,
  Workflow
} from "docflow"
import { FileBlobs } from "docflow/node"
import { PgStore } from "docflow/store-pg"
import { FakeConverter, FakeNotifier } from "docflow/testing"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"

export const bytes = (text) => new TextEncoder().encode(text)

/** Postgres opens only a data directory of its own version, and from a build with the same sizes. */
export const DATA_FORMAT = `select current_setting('server_version_num')::int / 10000 as major, pg_control_version, catalog_version_no,
  max_data_alignment, database_block_size, wal_block_size, max_identifier_length, max_toast_chunk_size, float8_pass_by_value
  from pg_control_system(), pg_control_init()`

/** A clock that starts at `time`. Timers keep to real time whether or not it `ticks`. */
export const clockAt = (time, { ticks }) => {
  const [real, began] = [Clock.make(), performance.now()]
  const millis = () => Date.parse(time) + (ticks ? Math.floor(performance.now() - began) : 0)
  const nanos = () => BigInt(millis()) * 1_000_000n
  return {
    [Clock.ClockTypeId]: Clock.ClockTypeId,
    unsafeCurrentTimeMillis: millis,
    unsafeCurrentTimeNanos: nanos,
    currentTimeMillis: Effect.sync(millis),
    currentTimeNanos: Effect.sync(nanos),
    sleep: (duration) => real.sleep(duration)
  }
}

const RETRY = { delay: "10 minutes" }

/** While it is `troubled`, a piece of work whose name is one of these words fares accordingly. */
const fate = (troubled, name, outcomes) => (troubled && { running: Effect.never, ...outcomes }[name]) || Effect.void

const define = (troubled) => {
  const handled = []
  const outcomes = {
    failed: new Discard({ fault: "environment", reason: "no_disk" }),
    removed: new Discard({ fault: "environment", reason: "hopeless" }),
    retrying: new Retry({ reason: "busy" }),
    holding: new Snooze({ reason: "slow_down", delay: "10 minutes", hold: "tenant" })
  }
  const handle = (name) =>
    name === "rejected"
      ? new Discard({ fault: "input", reason: "bad_name" })
      : Effect.map(fate(troubled, name, outcomes), () => {
          handled.push(name)
          return name.toUpperCase()
        })
  const shout = Job.make("shout", {
    args: Schema.Struct({ name: Schema.String }),
    output: Schema.String,
    retry: RETRY,
    unique: { by: ["name"] },
    run: ({ name }) => handle(name)
  })
  const whisper = Job.make("whisper", { args: Schema.Null, queue: "rationed", run: () => Effect.void })
  const chorus = Workflow.make("chorus", { input: Schema.Array(Schema.String) })
    .fanOut("voices", {
      queue: "voices",
      retry: RETRY,
      item: Schema.String,
      items: ({ input }) => Effect.succeed(input),
      output: Schema.String,
      run: ({ item }) => handle(item)
    })
    .stage("join", {
      after: ["voices"],
      output: Schema.String,
      run: ({ results }) => Effect.succeed(results.voices.join(" "))
    })
  const cron = ["nightly", "paused"].map((name) =>
    Cron.make(shout, { name, expression: "30 1 * * *", timeZone: "Europe/Berlin", args: { name } })
  )
  return { handled, shout, whisper, chorus, cron }
}

const stages = Stages.make().stage("caption", {
  after: ["validate"],
  output: Schema.String,
  run: ({ document, publish }) => Effect.as(publish("caption.txt", Effect.succeed(`about ${document}`)), document)
})

const makeConverter = (troubled) => {
  const nameOf = ({ content }) => new TextDecoder().decode(content)
  const errors = { failed: FakeConverter.error("memory_limit"), retrying: FakeConverter.error("converter_crashed") }
  return FakeConverter.make({
    validate: (call) => (nameOf(call) === "rejected" ? FakeConverter.error("corrupt") : undefined),
    preview: (call) => Effect.as(fate(troubled, nameOf(call), errors), { image: bytes(`picture of ${nameOf(call)}`) }),
    metadata: (call) => Effect.succeed({ title: nameOf(call), pages: 2 }),
    text: (call) => Effect.succeed({ utf8: bytes(`text of ${nameOf(call)}`) })
  })
}

/** One process, for as long as the scope lasts. It migrates the schema. */
export const open = Effect.fnUntraced(function* ({ clock, database, folder, troubled = false }) {
  const converter = makeConverter(troubled)
  const notifier = FakeNotifier.make(({ body }) => (troubled && body.includes("notifying") ? Effect.never : undefined))
  const ports = Layer.mergeAll(
    PgStore.layer({ ...database, migrate: true, clock }),
    // The folder lies elsewhere each time, so nothing may record where.
    Layer.effect(
      Blobs.Blobs,
      Effect.map(FileBlobs.make(folder), (blobs) => ({ ...blobs, location: "blobs", pathOf: () => undefined }))
    ),
    Layer.succeed(Converter.Converter, converter),
    Layer.succeed(Notifier.Notifier, notifier)
  )
  const layer = Layer.provideMerge(Docflow.layer({ retry: { preview: RETRY }, stages }), ports)
  const context = yield* Effect.withClock(Layer.build(layer), clock)
  const [docflow, engine, reader, store] = [Docflow.Docflow, Engine.Engine, Reader.Reader, Store.Store].map((tag) =>
    Context.get(context, tag)
  )
  const { cron, ...jobs } = define(troubled)
  const work = docflow
    .work({ workflows: [jobs.shout, jobs.whisper, jobs.chorus], cron, grace: 0, pollInterval: 50 })
    .pipe(Effect.provideService(Telemetry.LogOutcomes, false), Effect.withClock(clock), Effect.forkScoped)
  const eventLog = yield* Effect.provide(EventLog.make, context)
  return { ...jobs, converter, docflow, engine, eventLog, notifier, reader, store, work }
})

/** All that an operator can read, as JSON. `uploads` are ids. */
export const readEverything = Effect.fnUntraced(function* (place, { time, uploads }) {
  const clock = clockAt(time, { ticks: false })
  const { docflow, engine } = yield* open({ ...place, clock })
  const { documents } = yield* docflow.list()
  const { jobs } = yield* docflow.jobs.list()
  const collect = (stream) => Effect.map(Stream.runCollect(stream), Array.from)
  const describe = ({ document }) =>
    Effect.all({
      status: docflow.status(document),
      history: docflow.history(document),
      verified: docflow.verify(document)
    })
  const all = yield* Effect.all({
    documents: Effect.forEach(documents, describe),
    jobs: Effect.forEach(jobs, ({ id }) =>
      Effect.all({
        view: docflow.jobs.show(id),
        history: docflow.jobs.history(id),
        live: Effect.map(engine.get(id), (view) => view.jobs)
      })
    ),
    deadLetters: collect(docflow.deadLetters.export()),
    removedLetters: collect(docflow.deadLetters.export({ removed: true })),
    events: collect(docflow.events()),
    eventLog: collect(docflow.eventLog),
    found: Effect.all({
      byName: Effect.map(docflow.list({ name: "ETRYIN" }), ({ documents }) => documents.map(({ key }) => key)),
      byReason: Effect.map(docflow.list({ reason: "corrupt" }), ({ documents }) => documents.map(({ key }) => key)),
      byTenant: Effect.map(docflow.list({ tenant: "acme" }), ({ documents }) => documents.map(({ key }) => key)),
      byTag: Effect.map(docflow.jobs.list({ tag: "failed" }), ({ jobs }) => jobs.map(({ id }) => id))
    }),
    summary: docflow.summary(),
    overview: docflow.overview(),
    workers: docflow.workers,
    uploads: Effect.forEach(uploads, (id) => docflow.uploads.show(id)),
    tokens: docflow.tokens.list,
    cron: Effect.map(docflow.cron.list, (views) => views.filter(({ name }) => !name.startsWith("docflow."))),
    queues: Effect.forEach(["validation", "conversion", "default", "voices", "rationed"], (name) =>
      docflow.queues.show(name)
    ),
    retention: docflow.retention.get,
    actions: docflow.actions()
  }).pipe(Effect.withClock(clock))
  return JSON.parse(JSON.stringify(all))
}, Effect.scoped)
