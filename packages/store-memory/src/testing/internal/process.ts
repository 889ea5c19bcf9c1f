/** A worker's fibers, watched as one process: what its handlers are waiting for, and a way to kill it. */
import { createHook } from "node:async_hooks"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as Option from "effect/Option"
import * as RuntimeFlags from "effect/RuntimeFlags"
import * as RuntimeFlagsPatch from "effect/RuntimeFlagsPatch"
import * as Scheduler from "effect/Scheduler"
import type * as Scope from "effect/Scope"
import * as Supervisor from "effect/Supervisor"
import type { AnyFiber, Time } from "./time.js"

/** Every so many tasks, one waits for the event loop, so that endless work cannot starve real timers. */
const TASKS_PER_TURN = 256

/** Kills the worker that the current fiber belongs to, if any. */
export class Kill extends Context.Reference<Kill>()("docflow/testing/Kill", {
  defaultValue: (): Effect.Effect<void> => Effect.dieMessage("Only a call made by a TestWorker can kill its worker.")
}) {}

/** A fiber of a handler. */
interface Strand {
  readonly root: AnyFiber
  /** Its parent, and the fiber that started it: in a concurrent `forEach` they differ, and both wait for it. */
  readonly parents: ReadonlyArray<AnyFiber>
  /** Node's ids of the promises, timers and requests that it has begun since it last woke, and that are still open. */
  readonly open: Set<number>
  /** In real time. */
  wokeAt: number
  preempted: boolean
  forever: boolean
}

export interface Waits {
  /** A handler is waiting for a promise, a real timer or I/O. */
  readonly outside: boolean
  /** In real time, how long ago a handler last began a wait of unknown cause, such as for a Deferred or a semaphore. */
  readonly unknownForMs: number | undefined
}

export interface Process<E> {
  readonly fiber: Fiber.RuntimeFiber<never, E>
  /** Interrupts every fiber at once, and any that is forked later, so the worker tells the store nothing more. */
  readonly kill: Effect.Effect<void>
  readonly killed: () => boolean
  /** Some fiber is ready to run. */
  readonly runnable: () => boolean
  readonly isHandler: (fiber: AnyFiber) => boolean
  readonly waits: () => Waits
}

class Fibers extends Supervisor.AbstractSupervisor<void> {
  readonly value = Effect.void
  readonly all = new Set<AnyFiber>()
  readonly strands = new Map<AnyFiber, Strand>()
  killed = false

  override onStart<A, E, R>(
    _context: Context.Context<R>,
    _effect: Effect.Effect<A, E, R>,
    forkedBy: Option.Option<AnyFiber>,
    fiber: Fiber.RuntimeFiber<A, E>
  ): void {
    this.all.add(fiber)
    if (this.killed) fiber.unsafeInterruptAsFork(FiberId.none)
    // A worker starts each handler as a fiber with no parent.
    const parent = Option.getOrUndefined(forkedBy)
    const root = parent ? this.strands.get(parent)?.root : fiber
    const parents = [...Option.toArray(forkedBy), ...Option.toArray(Fiber.getCurrentFiber())]
    if (root) this.strands.set(fiber, { root, parents, open: new Set(), wokeAt: 0, preempted: false, forever: false })
  }

  override onEnd<A, E>(_exit: unknown, fiber: Fiber.RuntimeFiber<A, E>): void {
    this.all.delete(fiber)
    this.strands.delete(fiber)
  }

  override onResume<A, E>(fiber: Fiber.RuntimeFiber<A, E>): void {
    const strand = this.strands.get(fiber)
    if (strand === undefined) return
    if (!strand.preempted) {
      strand.open.clear()
      strand.forever = false
    }
    strand.preempted = false
    strand.wokeAt = performance.now()
  }

  override onEffect<A, E>(fiber: Fiber.RuntimeFiber<A, E>, effect: unknown): void {
    const strand = effect === Effect.never ? this.strands.get(fiber) : undefined
    if (strand) strand.forever = true
  }

  /** A daemon that has outlived its handler is no longer part of it. */
  isHandler(fiber: AnyFiber): boolean {
    const strand = this.strands.get(fiber)
    return strand !== undefined && this.strands.has(strand.root)
  }
}

const waitsOf = (fibers: Fibers, time: Time): Waits => {
  const asleep = new Set(Array.from(time.sleepers, ({ fiber }) => fiber))
  const parents = new Set([...fibers.strands.values()].flatMap((strand) => strand.parents))
  let outside = false
  let since: number | undefined
  for (const [fiber, { forever, open, wokeAt }] of fibers.strands) {
    if (forever || asleep.has(fiber) || !fibers.isHandler(fiber)) continue
    if (open.size > 0) outside = true
    else if (!parents.has(fiber)) since = Math.max(since ?? 0, wokeAt)
  }
  return { outside, unknownForMs: since === undefined ? undefined : performance.now() - since }
}

/** Effect does not say what a suspended fiber waits for, but Node says what was begun while the fiber ran. */
const trackOutside = ({ strands }: Fibers): Effect.Effect<unknown, never, Scope.Scope> => {
  const owners = new Map<number, Strand>()
  const close = (id: number): void => {
    owners.get(id)?.open.delete(id)
    owners.delete(id)
  }
  const init = (id: number): void => {
    const strand = Option.getOrUndefined(Option.flatMapNullable(Fiber.getCurrentFiber(), (fiber) => strands.get(fiber)))
    if (strand) owners.set(id, strand)
    strand?.open.add(id)
  }
  const hook = createHook({ init, after: close, destroy: close, promiseResolve: close })
  return Effect.acquireRelease(
    Effect.sync(() => hook.enable()),
    () => Effect.sync(() => hook.disable())
  )
}

/** The process is killed when the scope closes. */
export const spawn = Effect.fnUntraced(function* <E, R>(
  work: Effect.Effect<never, E, R>,
  time: Time
): Effect.fn.Return<Process<E>, never, R | Scope.Scope> {
  const fibers = new Fibers()
  const tasks = { scheduled: 0, done: 0 }
  const scheduler: Scheduler.Scheduler = {
    scheduleTask: (task, priority, fiber) => {
      const run = (): void => {
        tasks.done++
        task()
      }
      if (++tasks.scheduled % TASKS_PER_TURN === 0) setImmediate(run)
      else Scheduler.defaultScheduler.scheduleTask(run, priority, fiber)
    },
    shouldYield: (fiber) => {
      const priority = Scheduler.defaultScheduler.shouldYield(fiber)
      const strand = priority === false ? undefined : fibers.strands.get(fiber)
      if (strand) strand.preempted = true
      return priority
    }
  }
  const kill = Effect.sync(() => {
    fibers.killed = true
    for (const fiber of fibers.all) fiber.unsafeInterruptAsFork(FiberId.none)
  })

  yield* trackOutside(fibers)
  yield* Effect.addFinalizer(() => kill)
  const fiber = yield* Effect.forkDaemon(Effect.interruptible(Effect.provideService(work, Kill, kill))).pipe(
    Effect.supervised(fibers),
    Effect.withRuntimeFlagsPatch(RuntimeFlagsPatch.enable(RuntimeFlags.OpSupervision)),
    Effect.withScheduler(scheduler),
    Effect.withClock(time.clock)
  )
  return {
    fiber,
    kill,
    killed: () => fibers.killed,
    runnable: () => tasks.done < tasks.scheduled,
    isHandler: (candidate) => fibers.isHandler(candidate),
    waits: () => waitsOf(fibers, time)
  }
})
