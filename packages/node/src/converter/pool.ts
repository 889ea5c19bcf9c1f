/** Warm child processes, started on demand. Each serves one request at a time, under a deadline. */
import type { Converter } from "docflow"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Failure, SETTINGS } from "./failure.js"
import { KEPT_OPEN } from "./limits.js"
import type { Budgets } from "./options.js"
import type { Reply } from "./protocol.js"
import { sweepScratch } from "./scratch.js"
import { errorOf, malformed, type Subprocess, start } from "./subprocess.js"

type Converting<A> = Effect.Effect<A, Converter.ConverterError>
type OnNotice = (notice: unknown) => Effect.Effect<void>

/** `heavy` is rendering, and `bulk` is rendering that comes by the hundred. */
export type Lane = "quick" | "heavy" | "bulk"

export interface Task<R extends object = object> {
  readonly request: R
  readonly lane: Lane
  /** The file that the child will keep open. */
  readonly path?: string | undefined
  readonly onNotice?: OnNotice | undefined
}

export type Call<R extends object = object> = (task: Task<R>) => Converting<unknown>

const START_TIMEOUT = Duration.seconds(60)

/** Sleeps twice, so that a worker which was suspended past the limit first reads an answer that is waiting for it. */
const within = <A>(
  work: Converting<A>,
  limit: Duration.Duration,
  late: () => Converter.ConverterError
): Converting<A> => {
  const last = Duration.min(limit, Duration.millis(100))
  const expiry = Effect.sleep(Duration.subtract(limit, last)).pipe(
    Effect.zipRight(Effect.sleep(last)),
    Effect.zipRight(Effect.failSync(late))
  )
  return Effect.raceFirst(work, expiry)
}

const ready = (child: Subprocess): Converting<unknown> => {
  const failed = (detail: string): Converter.ConverterError =>
    errorOf(new Failure("converter_unavailable", `A converter process did not start. ${detail}`), "not_started")
  return within(
    Effect.mapError(child.receive, ({ message }) => failed(message)),
    START_TIMEOUT,
    () => failed(`It was silent for ${Duration.format(START_TIMEOUT)}.`)
  )
}

const replyOf = (child: Subprocess, onNotice: OnNotice | undefined): Converting<Reply> =>
  Effect.flatMap(child.receive, (message) => {
    if (message._tag === "Ready") return Effect.fail(malformed())
    if (message._tag !== "Notice") return Effect.succeed(message)
    return Effect.zipRight(onNotice?.(message.notice) ?? Effect.void, replyOf(child, onNotice))
  })

const overDeadline = (deadline: Duration.Duration): Converter.ConverterError => {
  const message = `The conversion took more than ${Duration.toSeconds(deadline)} s. Raise ${SETTINGS.deadline}.`
  return errorOf(new Failure("deadline_exceeded", message), "killed")
}

interface Children {
  /** The idle child that has the file open; else one that last did the same kind of work, whose code is warm; else any. */
  readonly takeIdle: (task: Task) => Subprocess | undefined
  readonly putIdle: (child: Subprocess, task: Task) => void
  readonly start: Converting<Subprocess>
  readonly retire: (child: Subprocess) => Effect.Effect<void>
}

const makeChildren = Effect.fnUntraced(function* (program: string, budgets: Budgets) {
  const all = new Set<Subprocess>()
  let idle: Array<{ readonly child: Subprocess; readonly quick: boolean }> = []
  const opened = new WeakMap<Subprocess, ReadonlyArray<string | undefined>>()
  let closed = false
  let swept: Promise<void> | undefined
  const retire = (child: Subprocess): Effect.Effect<void> => Effect.map(child.kill, () => void all.delete(child))
  yield* Effect.addFinalizer(() => {
    closed = true
    return Effect.forEach([...all], retire, { concurrency: "unbounded" }).pipe(
      Effect.zipRight(Effect.promise(async () => swept))
    )
  })

  return {
    takeIdle: ({ lane, path }) => {
      idle = idle.filter(({ child }) => child.isAlive())
      const holder = idle.findLastIndex(({ child }) => path !== undefined && opened.get(child)?.includes(path))
      const index = holder === -1 ? idle.findLastIndex(({ quick }) => quick === (lane === "quick")) : holder
      return idle.splice(index, 1)[0]?.child
    },
    putIdle: (child, { lane, path }) => {
      const others = (opened.get(child) ?? []).filter((each) => each !== path)
      opened.set(child, [...others, path].slice(-KEPT_OPEN))
      idle.push({ child, quick: lane === "quick" })
    },
    start: Effect.suspend(() => {
      if (closed) return errorOf(new Failure("converter_unavailable", "The converter has shut down."), "not_started")
      swept ??= sweepScratch()
      return Effect.tap(start(program, budgets), (child) => void all.add(child))
    }),
    retire
  } satisfies Children
})

export const make: (program: string, budgets: Budgets) => Effect.Effect<Call, never, Scope.Scope> = Effect.fnUntraced(
  function* (program: string, budgets: Budgets) {
    const children: Children = yield* makeChildren(program, budgets)
    // Heavy work can never hold every slot, so the quick calls do not wait behind it.
    const slots = yield* Effect.makeSemaphore(budgets.processes + 1)
    const heavy = yield* Effect.makeSemaphore(budgets.processes)
    // However much bulk work there is, it queues here, so other heavy work waits for at most one call of it.
    const bulk = yield* Effect.makeSemaphore(budgets.processes)

    const ask = (child: Subprocess, { onNotice, request }: Task): Converting<Reply> =>
      Effect.suspend(() => {
        child.send(request)
        return within(replyOf(child, onNotice), budgets.deadline, () => overDeadline(budgets.deadline))
      })

    const settle = (child: Subprocess, task: Task, reply: Converting<Reply>): Converting<unknown> =>
      reply.pipe(
        Effect.onError(() => children.retire(child)),
        Effect.tap(({ spent }) => (spent ? children.retire(child) : children.putIdle(child, task))),
        Effect.flatMap((reply) => (reply._tag === "Done" ? Effect.succeed(reply.result) : errorOf(reply, "ok")))
      )

    const run: Call = (task) =>
      Effect.suspend(() => {
        const onFresh = Effect.flatMap(children.start, (child) =>
          settle(child, task, Effect.interruptible(Effect.zipRight(ready(child), ask(child, task))))
        )
        const warm = children.takeIdle(task)
        if (warm === undefined) return onFresh
        // What earlier documents left in a warm child's memory must not count against this one.
        return settle(warm, task, Effect.interruptible(ask(warm, task))).pipe(
          Effect.catchIf(
            ({ reason }) => reason === "memory_limit",
            () => onFresh
          )
        )
      })

    const gates: Readonly<Record<Lane, ReadonlyArray<Effect.Semaphore>>> = {
      quick: [slots],
      heavy: [slots, heavy],
      bulk: [slots, heavy, bulk]
    }
    return (task) =>
      Effect.zipRight(
        // A caller that comes straight back would otherwise retake its permit before those who wait for it.
        Effect.yieldNow(),
        gates[task.lane].reduce((inner, gate) => gate.withPermits(1)(inner), Effect.uninterruptible(run(task)))
      )
  }
)
