/** docflow for tests: every port in memory and behind `Faults`, on the TestClock, with seeded ids and jitter. */
import { createHash } from "node:crypto"
import { Blobs, Converter, Docflow, type Engine, Ids, Notifier, Reader, Store } from "docflow"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Random from "effect/Random"
import * as TestClock from "effect/TestClock"
import * as TestContext from "effect/TestContext"
import * as MemoryBlobs from "../MemoryBlobs.js"
import * as MemoryStore from "../MemoryStore.js"
import * as FakeConverter from "./FakeConverter.js"
import * as FakeNotifier from "./FakeNotifier.js"
import * as Faults from "./Faults.js"
import { withLocalFiles } from "./internal/localFiles.js"
import { observe } from "./internal/observer.js"
import { Rig } from "./internal/rig.js"
import { makeTime, testClock } from "./internal/time.js"

export { inRealTime, testClock } from "./internal/time.js"

/** For `layerPorts`. */
export interface PortOptions {
  /** Of Effect's Random, and so of jitter, and of ids. Default 1. */
  readonly seed?: number | string | undefined
  readonly converter?: FakeConverter.Script | undefined
  readonly notifier?: FakeNotifier.Script | undefined
}

/** For `layer`. */
export interface Options<R = never> extends PortOptions, Docflow.Options<R> {}

/** The blob store, to look inside or to damage. */
export class TestBlobs extends Context.Tag("docflow/testing/TestBlobs")<TestBlobs, MemoryBlobs.MemoryBlobs>() {}

/** What `layerPorts` provides. */
export type Ports =
  Docflow.Ports | TestBlobs | FakeConverter.FakeConverter | FakeNotifier.FakeNotifier | Faults.Faults | Rig
/** What `layer` provides. */
export type Services = Docflow.Docflow | Engine.Engine | Ports

const layerSeed = (seed: number | string): Layer.Layer<never> =>
  Layer.suspend(() => {
    let drawn = 0
    const entropy = (): string => createHash("sha256").update(`${seed}/${drawn++}`).digest("hex").slice(0, 16)
    return Layer.merge(Layer.setRandom(Random.make(seed)), Layer.succeed(Ids.Entropy, entropy))
  })

/** A test runner's own TestClock is kept. */
const layerClock: Layer.Layer<never> = Layer.unwrapEffect(
  Effect.map(testClock, (clock): Layer.Layer<never> => (clock ? Layer.empty : TestContext.TestContext))
)

const makePorts = Effect.fnUntraced(function* (options: PortOptions): Effect.fn.Return<Context.Context<Ports>> {
  const time = makeTime(yield* TestClock.testClock())
  const [{ reader, store }, faults] = yield* Effect.withClock(Effect.all([MemoryStore.make(), Faults.make]), time.clock)
  const observer = observe(store, time.now)
  const blobs = yield* MemoryBlobs.make
  const converter = FakeConverter.make(options.converter)
  const notifier = FakeNotifier.make(options.notifier)
  const lastStoreFault = (): number => Math.max(faults.lastHitAt("Store"), faults.lastHitAt("Reader"))
  return Context.make(Rig, { time, observer, reader, lastStoreFault }).pipe(
    Context.add(Faults.Faults, faults),
    Context.add(TestBlobs, blobs),
    Context.add(FakeConverter.FakeConverter, converter),
    Context.add(FakeNotifier.FakeNotifier, notifier),
    Context.add(Store.Store, faults.wrap("Store", observer.store)),
    Context.add(Reader.Reader, faults.wrap("Reader", reader)),
    Context.add(Blobs.Blobs, faults.wrap("Blobs", withLocalFiles(blobs))),
    Context.add(Converter.Converter, faults.wrap("Converter", converter)),
    Context.add(Notifier.Notifier, faults.wrap("Notifier", notifier))
  )
})

/** The ports alone, for a test that replaces one of them under `layerService`. */
export const layerPorts = (options: PortOptions = {}): Layer.Layer<Ports> =>
  Layer.effectContext(makePorts(options)).pipe(
    Layer.provideMerge(layerSeed(options.seed ?? 1)),
    Layer.provideMerge(layerClock)
  )

/** `Docflow.layer` on the kit's clock, so that a drain need not live through each poll of someone who is waiting. */
export const layerService = <R = never>(
  options: Docflow.Options<R> = {}
): Layer.Layer<Docflow.Docflow | Engine.Engine, never, Docflow.Ports | Rig | NoInfer<Exclude<R, Engine.Engine>>> =>
  Layer.scopedContext(
    Effect.flatMap(Rig, ({ time }) => Effect.withClock(Layer.build(Layer.orDie(Docflow.layer(options))), time.clock))
  )

/** Brings a TestClock if there is none. Each use of the Layer is a new, empty installation. */
export const layer = <R = never>(
  options: Options<R> = {}
): Layer.Layer<Services, never, NoInfer<Exclude<Exclude<R, Engine.Engine>, Ports>>> =>
  Layer.provideMerge(layerService(options), layerPorts(options))
