/** One database and one blob store, and any number of processes that use them through the Docflow service. */
import {
  Blobs,
  Converter,
  Docflow,
  type Document,
  Engine,
  EventLog,
  Notifier,
  Reader,
  Store,
  type Worker
} from "docflow"
import { WebhookNotifier } from "docflow/node"
import { MemoryBlobs } from "docflow/store-memory"
import { FakeConverter } from "docflow/testing"
import { Context, type Duration, Effect, Layer, TestClock } from "effect"
import type { Database } from "./backends.js"
import { type Link, makeLink } from "./link.js"
import { makeReceiver, type Script } from "./receiver.js"
import { shutDown, testClock, until } from "./time.js"

export const bytes = (text: string) => new TextEncoder().encode(text)
export const upload = (text = "a lease") => ({ filename: "lease.pdf", content: bytes(text) })

export const converterError = FakeConverter.error

/** Runs before each call, which is numbered from 1, and may fail it or hold it up. */
type Hooks = {
  readonly [K in FakeConverter.Operation]?: (
    call: number
  ) => Effect.Effect<unknown, Converter.ConverterError> | undefined
}

/** A converter inside the test's process. It rejects a file that says "corrupt", and takes a file's text as its title. */
const scriptedConverter = (blobs: MemoryBlobs.MemoryBlobs, hooks: Hooks = {}) => {
  const calls = { validate: 0, preview: 0, metadata: 0 }
  const answer =
    <A>(fields: (text: string) => A) =>
    ({ content, number, operation }: FakeConverter.Call) => {
      calls[operation] = number
      const text = new TextDecoder().decode(content)
      const verdict = text.includes("corrupt") ? converterError("corrupt") : Effect.succeed(fields(text))
      return Effect.zipRight(hooks[operation]?.(number) ?? Effect.void, verdict)
    }
  const script = {
    validate: answer(() => ({})),
    preview: answer((text) => ({ image: bytes(`picture of ${text}`) })),
    metadata: answer((title) => ({ title, pages: undefined }))
  }
  return { ...FakeConverter.make(script, blobs), calls }
}

/** A receiver on loopback, and the real Notifier pointed at it. */
export const webhook = Effect.fnUntraced(function* (script?: Script) {
  const receiver = yield* makeReceiver(script)
  const notifier = yield* WebhookNotifier.make({ url: receiver.url })
  return { receiver, notifier, bodies: () => receiver.requests.map(({ body }) => JSON.parse(body)) }
})

export interface ProcessOptions extends Docflow.Options {
  readonly blobs?: Blobs.Service
  readonly converter?: Converter.Service
  /** By default the event log. */
  readonly notifier?: Notifier.Service
}

/** On the TestClock, so that moving it by hours wakes nothing but what a test is waiting for. */
const PATIENT: Worker.Options = { lease: "1 day", pollInterval: "1 day" }

const working = Effect.fnUntraced(function* (docflow: Docflow.Service, link: Link, options?: Docflow.WorkOptions) {
  const fiber = yield* Effect.forkDaemon(
    docflow.work({ ...((yield* testClock) && PATIENT), grace: 0, maintenance: false, ...options })
  )
  const stop = Effect.zipRight(Effect.sync(link.mend), shutDown(fiber))
  yield* Effect.addFinalizer(() => stop)
  return { stop }
})

export const makeInstallation = Effect.fnUntraced(function* <D extends Database>(database: D) {
  const blobs = yield* MemoryBlobs.make
  const links: Array<Link> = []

  const open = Effect.fnUntraced(function* (options: ProcessOptions = {}) {
    const { reader, store } = yield* database.connect
    const link = makeLink(store)
    links.push(link)
    const stores = Context.add(Context.make(Store.Store, link.store), Reader.Reader, reader)
    const notifier = options.notifier ?? (yield* Effect.provide(EventLog.make, stores))
    const ports = stores.pipe(
      Context.add(Blobs.Blobs, options.blobs ?? blobs),
      Context.add(Converter.Converter, options.converter ?? scriptedConverter(blobs)),
      Context.add(Notifier.Notifier, notifier)
    )
    const context = yield* Effect.provide(Layer.build(Docflow.layer(options)), ports)
    const docflow = Context.get(context, Docflow.Docflow)
    /** Each ended attempt's outcome, and its reason if it has one. */
    const outcomes = (id: string, stage: string) =>
      Effect.map(docflow.attempts(id, { stage }), (attempts) =>
        attempts.map(({ outcome, reason }) => (reason ? `${outcome} ${reason}` : outcome))
      )
    return {
      ...docflow,
      link,
      notifier,
      reader,
      engine: Context.get(context, Engine.Engine),
      /** Starts a worker, which stops when the test ends. */
      work: (settings?: Docflow.WorkOptions) => working(docflow, link, settings),
      /** Submits, and gives the document's id. */
      add: (text?: string) => Effect.map(docflow.submit(upload(text)), ({ document }) => document.document),
      /** Waits until a stage is in this state, after this many attempts if that is given. */
      reaches: (id: string, stage: string, state: Document.Stage["state"], attempts?: number) =>
        until(docflow.status(id), ({ stages }) => {
          return stages[stage]?.state === state && (attempts === undefined || stages[stage].attempts === attempts)
        }),
      outcomes,
      /** Waits until this many attempts of a stage have ended, and gives their `outcomes`. */
      ended: (id: string, stage: string, count: number) => until(outcomes(id, stage), ({ length }) => length >= count)
    }
  })

  return {
    database,
    blobs,
    open,
    converter: (hooks?: Hooks) => scriptedConverter(blobs, hooks),
    keys: (prefix: string) => blobs.keys().filter((key) => key.startsWith(prefix)),
    textAt: (key: string) =>
      Effect.map(blobs.localFile(key), (path) => new TextDecoder().decode(blobs.readLocalFile(path))),
    /** Moves the TestClock, and has every worker look for what has fallen due. */
    advance: (duration: Duration.DurationInput) =>
      Effect.map(TestClock.adjust(duration), () => {
        for (const link of links) link.poke()
      })
  }
})
