// The application that writes each release's installation and later finishes its work. It follows today's API, but its
// names, arguments and results must go on fitting what every release has stored.
import {
  Blobs,
  Converter,
  Cron,
  Discard,
  Docflow,
  Engine,
  Job,
  Notifier,
  Reader,
  Retry,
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

/** Postgres opens only a data directory that has the same three numbers. */
export const DATA_FORMAT = `select current_setting('server_version_num')::int / 10000 as major, pg_control_version, catalog_version_no
  from pg_control_system()`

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
const fate = (troubled, name, { failed, retrying }) =>
  (troubled && { running: Effect.never, retrying, failed }[name]) || Effect.void

const define = (troubled) => {
  const handled = []
  const outcomes = {
    failed: new Discard({ fault: "environment", reason: "no_disk" }),
    retrying: new Retry({ reason: "busy" })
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
  return { handled, shout, chorus, cron }
}

const makeConverter = (troubled) => {
  const nameOf = ({ content }) => new TextDecoder().decode(content)
  const errors = { failed: FakeConverter.error("memory_limit"), retrying: FakeConverter.error("converter_crashed") }
  return FakeConverter.make({
    validate: (call) => (nameOf(call) === "rejected" ? FakeConverter.error("corrupt") : undefined),
    preview: (call) => Effect.as(fate(troubled, nameOf(call), errors), { image: bytes(`picture of ${nameOf(call)}`) }),
    metadata: (call) => Effect.succeed({ title: nameOf(call) })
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
  const layer = Layer.provideMerge(Docflow.layer({ retry: { preview: RETRY } }), ports)
  const context = yield* Effect.withClock(Layer.build(layer), clock)
  const [docflow, engine, reader] = [Docflow.Docflow, Engine.Engine, Reader.Reader].map((tag) =>
    Context.get(context, tag)
  )
  const { cron, ...jobs } = define(troubled)
  const work = docflow
    .work({ workflows: [jobs.shout, jobs.chorus], cron, grace: 0, pollInterval: 50 })
    .pipe(Effect.provideService(Telemetry.LogOutcomes, false), Effect.withClock(clock), Effect.forkScoped)
  return { ...jobs, converter, docflow, engine, notifier, reader, work }
})

/** All that an operator can read, as JSON. `uploads` are ids. */
export const readEverything = Effect.fnUntraced(function* (place, { time, uploads }) {
  const clock = clockAt(time, { ticks: false })
  const { docflow } = yield* open({ ...place, clock })
  const { documents } = yield* docflow.list()
  const { jobs } = yield* docflow.jobs.list()
  const describe = ({ document }) =>
    Effect.all({
      status: docflow.status(document),
      history: docflow.history(document),
      verified: docflow.verify(document)
    })
  const all = yield* Effect.all({
    documents: Effect.forEach(documents, describe),
    jobs: Effect.forEach(jobs, ({ id }) =>
      Effect.all({ view: docflow.jobs.show(id), history: docflow.jobs.history(id) })
    ),
    deadLetters: Effect.map(Stream.runCollect(docflow.deadLetters.export()), Array.from),
    events: Effect.map(Stream.runCollect(docflow.events()), Array.from),
    uploads: Effect.forEach(uploads, (id) => docflow.uploads.show(id)),
    tokens: docflow.tokens.list,
    cron: Effect.map(docflow.cron.list, (views) => views.filter(({ name }) => !name.startsWith("docflow."))),
    queues: Effect.forEach(["validation", "conversion", "default", "voices"], (name) => docflow.queues.show(name)),
    retention: docflow.retention.get,
    actions: docflow.actions()
  }).pipe(Effect.withClock(clock))
  return JSON.parse(JSON.stringify(all))
}, Effect.scoped)
