/** A worker's life under one lease: heartbeat, rescue of others' jobs, and graceful shutdown. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import { Engine } from "../../Engine.js"
import type { Reader } from "../../Reader.js"
import { type Claim, type LeaseClosed, Store } from "../../Store.js"
import * as Text from "../../Text.js"
import { makeSignal, type Signal } from "../signal.js"
import { WorkerLayer } from "../telemetry/references.js"
import { LEASE_LAPSED, makeAttempts } from "./attempts.js"
import { type Dependencies, type Dispatcher, makeDispatcher, RUN_STOPPED, SHUTDOWN } from "./dispatcher.js"
import { openLease } from "./lease.js"
import { makeObserver } from "./observer.js"
import { makeOutage, type Outage } from "./outage.js"
import { prune } from "./prune.js"
import type { Settings } from "./settings.js"

const BEATS_PER_LEASE = 5
const RESCUE_PAGE = 500
/** How long a shutdown waits for interrupted handlers and for the database, after the grace period. */
const HAND_BACK_MS = 5000

const rescueAll = Effect.fnUntraced(function* <R>(
  { outage, store }: Dependencies<R>,
  dispatcher: Dispatcher
): Effect.fn.Return<void> {
  for (let afterJob: number | undefined = 0; afterJob !== undefined;) {
    const page = { afterJob, limit: RESCUE_PAGE }
    // One try only: the heartbeat must go on, and its next beat asks again.
    const orphans: ReadonlyArray<Claim> = yield* Effect.catchAll(store.rescue(page), (error) =>
      Effect.as(outage.pause(error, 0), [])
    )
    yield* dispatcher.rescue(orphans)
    afterJob = orphans[RESCUE_PAGE - 1]?.job.id
  }
})

const heartbeat = Effect.fnUntraced(function* <R>(
  dependencies: Dependencies<R>,
  dispatcher: Dispatcher,
  beatNow: Signal
): Effect.fn.Return<never, LeaseClosed> {
  const { attempts, lease, observer, outage, settings } = dependencies
  while (true) {
    const held = lease.holds()
    const { rescuable, stopped } = yield* lease.renew(attempts.progress(), observer.activity())
    if (!held) dispatcher.wake()
    attempts.interrupt(RUN_STOPPED, stopped)
    // After an outage every lease has run out, so the others first get one period in which to renew theirs.
    if (rescuable && outage.calmForMs() >= settings.leaseMs) yield* rescueAll(dependencies, dispatcher)
    yield* beatNow.nextWithin(settings.leaseMs / BEATS_PER_LEASE)
  }
})

const shutDown = Effect.fnUntraced(function* <R>(
  { attempts, lease, observer, settings, store }: Dependencies<R>,
  dispatcher: Dispatcher
): Effect.fn.Return<void> {
  const finishing = yield* Effect.fork(dispatcher.finish)
  yield* Effect.timeoutOption(Fiber.await(finishing), settings.graceMs)
  attempts.interrupt(SHUTDOWN)
  yield* Fiber.await(finishing).pipe(
    Effect.flatMap(() => Effect.ignore(store.renewLease(lease.worker, {}, observer.activity()))),
    Effect.zipRight(store.closeLease(lease.worker)),
    Effect.timeout(HAND_BACK_MS),
    Effect.catchAll(() =>
      Effect.logWarning("The worker could not hand its jobs back. Another takes them once its lease runs out.")
    )
  )
})

/** Runs in a fiber of its own, since a fiber that is being interrupted cannot time anything out. */
const apart = (effect: Effect.Effect<unknown>): Effect.Effect<unknown> =>
  Effect.flatMap(Effect.forkDaemon(Effect.interruptible(effect)), Fiber.await)

/** Works until the lease is closed, or shuts down gracefully when interrupted. */
const session = <R>(
  settings: Settings<R>,
  now: () => number,
  outage: Outage
): Effect.Effect<never, LeaseClosed, R | Engine | Store | Reader> =>
  Effect.gen(function* () {
    const observer = yield* makeObserver(yield* Effect.runtime<R>())
    return yield* Effect.scoped(
      Effect.gen(function* () {
        yield* Layer.build(yield* WorkerLayer)
        const store = yield* Store
        const engine = yield* Engine
        const newWorkerId = (): string => `${Text.clean(settings.name, 80)}#${engine.newId().slice(-12)}`
        const { bars, leaseMs: durationMs, queues } = settings
        const lease = yield* openLease({ store, outage, newWorkerId, durationMs, offer: { queues, bars }, now })
        const attempts = makeAttempts(observer, engine, lease, now)
        const dependencies: Dependencies<R> = { settings, store, engine, outage, lease, attempts, observer }
        const dispatcher = yield* makeDispatcher(dependencies)
        const beatNow = makeSignal()

        yield* Effect.addFinalizer(() => {
          attempts.interrupt(LEASE_LAPSED)
          return apart(Effect.timeoutOption(attempts.drained, HAND_BACK_MS))
        })
        yield* store.subscribe((hint, from) => {
          if (hint === "queued" && from !== lease.worker) dispatcher.wake()
          if (hint === "stop" && attempts.count() > 0) beatNow.raise()
        })
        const poll = Effect.forever(Effect.map(Effect.sleep(settings.pollMs), dispatcher.wake))
        const loops = [
          ...dispatcher.loops,
          heartbeat(dependencies, dispatcher, beatNow),
          attempts.watch,
          poll,
          prune(store)
        ]
        const working = yield* Effect.forkScoped(Effect.all(loops, { concurrency: "unbounded" }))
        yield* Effect.onInterrupt(Fiber.join(working), () =>
          apart(Effect.race(shutDown(dependencies, dispatcher), Fiber.await(working)))
        )
        return yield* Effect.never
      })
    )
  })

/** One session after another. What is known of an outage outlasts a lease, or the next session would rescue too soon. */
export const sessions = <R>(settings: Settings<R>): Effect.Effect<never, never, R | Engine | Store | Reader> =>
  Effect.clockWith((clock) => {
    // Nanoseconds are the monotonic reading, so setting the machine's clock moves no deadline.
    const now = (): number => Number(clock.unsafeCurrentTimeNanos() / 1000n) / 1000
    return session(settings, now, makeOutage(now, settings.leaseMs / BEATS_PER_LEASE)).pipe(
      Effect.catchTag("LeaseClosed", () =>
        Effect.logWarning("The worker was silent for too long, and its jobs went to others. It is starting afresh.")
      ),
      Effect.forever
    )
  })
