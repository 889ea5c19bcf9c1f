/** The real worker, driven by a test. Needs `TestDocflow.layer`. */
import { Docflow, type Engine, type InvalidInput, type Reader, type Store, Worker, type Workflow } from "docflow"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as Drain from "./internal/drain.js"
import { Kill, spawn } from "./internal/process.js"
import { Rig } from "./internal/rig.js"

export { DrainError, type Drained } from "./internal/drain.js"

/** For `start`. */
export interface Options extends Worker.Options {
  /** Also serve documents, through the `Docflow` service. */
  readonly documents?: boolean | undefined
}

/** For `drain`. */
export interface DrainOptions extends Omit<Options, "pollInterval" | "grace"> {
  /**
   * Moves the clock this far at most, and leaves what it cannot do by then; 0 runs only what is due now.
   * An attempt that is asleep at the limit is handed back, as at a shutdown. Every `cron` slot up to it is run.
   */
  readonly within?: Duration.DurationInput | undefined
  /** In real time. Default 30 seconds. */
  readonly timeout?: Duration.DurationInput | undefined
}

/** What `start` gives. */
export interface Running {
  /** No grace, and no word to the store: its jobs stay claimed until its lease runs out. Finalizers still run. */
  readonly kill: Effect.Effect<void>
  /** Shuts down gracefully, which may need the TestClock to move. Fails if the worker could not start. */
  readonly stop: Effect.Effect<void, InvalidInput | Store.StoreError>
}

/** What the workflows' handlers and the worker need. */
export type Needs<W> = Worker.Needs<W> | Rig | Engine.Engine | Store.Store | Reader.Reader

const workOf = <W extends Workflow.Runnable<unknown>>(
  workflows: ReadonlyArray<W>,
  { documents, ...options }: Options
): Effect.Effect<Drain.Work, never, Needs<W>> =>
  Effect.map(Effect.context<Needs<W>>(), (context) => {
    const work: Effect.Effect<never, InvalidInput | Store.StoreError, Needs<W>> = documents
      ? Context.unsafeGet(context, Docflow.Docflow).work({ ...options, workflows, maintenance: false })
      : Worker.run(workflows, options)
    return Effect.provide(work, context)
  })

/**
 * Works until no job is left. The TestClock moves only when no handler can go on, and only as far as the next thing
 * that is due. A worker that is killed meanwhile is replaced.
 */
export const drain = Effect.fnUntraced(function* <W extends Workflow.Runnable<unknown> = never>(
  workflows: ReadonlyArray<W>,
  { lease = "10 seconds", timeout = "30 seconds", within = Duration.infinity, ...options }: DrainOptions = {}
): Effect.fn.Return<Drain.Drained, Drain.DrainError | InvalidInput, Needs<W>> {
  // The drain says when a job has fallen due, so the worker need not poll.
  const work = yield* workOf(workflows, { ...options, lease, pollInterval: "1 day", grace: 0 })
  return yield* Drain.drain(yield* Rig, work, {
    cron: options.cron ?? [],
    leaseMs: Duration.toMillis(lease),
    timeoutMs: Duration.toMillis(timeout),
    withinMs: Duration.toMillis(within)
  })
})

/** For a test that moves the TestClock itself. The worker is killed when the scope closes. */
export const start = Effect.fnUntraced(function* <W extends Workflow.Runnable<unknown> = never>(
  workflows: ReadonlyArray<W>,
  options: Options = {}
): Effect.fn.Return<Running, never, Needs<W> | Scope.Scope> {
  const { fiber, kill } = yield* spawn(yield* workOf(workflows, options), (yield* Rig).time)
  return {
    kill,
    stop: Effect.flatMap(Fiber.interrupt(fiber), (exit) => (Exit.isInterrupted(exit) ? Effect.void : exit))
  }
})

/** In a handler, or in a fake's script: kills the worker that is running it, there and then. */
export const crash: Effect.Effect<never> = Effect.zipRight(Effect.flatten(Kill), Effect.interrupt)
