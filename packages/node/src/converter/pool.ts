/** Warm child processes, started on demand. Each serves one request at a time, under a deadline. */
import type { Converter } from "docflow"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as FiberId from "effect/FiberId"
import type * as Scope from "effect/Scope"
import { Failure, SETTINGS } from "./failure.js"
import type { Budgets } from "./options.js"
import type { Reply } from "./protocol.js"
import { sweepScratch } from "./scratch.js"
import { makeSeats, type Seat } from "./seats.js"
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

/**
 * Fails the child's mailbox if `work` outlasts the limit, which costs less than a race. It sleeps twice, so that a
 * worker which was suspended past the limit first reads an answer that is waiting for it.
 */
const within = <A>(
  child: Subprocess,
  work: Converting<A>,
  limit: Duration.Duration,
  late: () => Converter.ConverterError
): Converting<A> => {
  const last = Duration.min(limit, Duration.millis(100))
  const expiry = Effect.flatMap(Effect.sleep(Duration.subtract(limit, last)), () =>
    Effect.map(Effect.sleep(last), () => child.fail(late()))
  )
  return Effect.flatMap(Effect.forkDaemon(Effect.interruptible(expiry)), (timer) =>
    Effect.ensuring(
      Effect.interruptible(work),
      Effect.sync(() => timer.unsafeInterruptAsFork(FiberId.none))
    )
  )
}

const ready = (child: Subprocess): Converting<unknown> =>
  Effect.mapError(
    within(child, child.receive, START_TIMEOUT, () =>
      errorOf(new Failure("deadline_exceeded", `It was silent for ${Duration.format(START_TIMEOUT)}.`), "killed")
    ),
    ({ message }) =>
      errorOf(new Failure("converter_unavailable", `A converter process did not start. ${message}`), "not_started")
  )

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

const retire = (seat: Seat): Effect.Effect<void> =>
  Effect.map(
    Effect.suspend(() => seat.child?.kill ?? Effect.void),
    () => {
      seat.child = undefined
      seat.paths = []
    }
  )

export const make: (program: string, budgets: Budgets) => Effect.Effect<Call, never, Scope.Scope> = Effect.fnUntraced(
  function* (program: string, budgets: Budgets) {
    const seats = makeSeats(budgets.processes)
    // However much bulk work there is, it queues here, so other heavy work waits for at most one call of it.
    const bulk = yield* Effect.makeSemaphore(budgets.processes)
    let closed = false
    let swept: Promise<void> | undefined
    yield* Effect.addFinalizer(() => {
      closed = true
      return Effect.zipRight(
        Effect.forEach(seats.all, retire, { concurrency: "unbounded" }),
        Effect.promise(async () => swept)
      )
    })

    const ask = (seat: Seat, child: Subprocess, { onNotice, request }: Task): Converting<unknown> => {
      child.send(request)
      const reply = within(child, replyOf(child, onNotice), budgets.deadline, () => overDeadline(budgets.deadline))
      return Effect.matchCauseEffect(reply, {
        onFailure: (cause) => Effect.zipRight(retire(seat), Effect.failCause(cause)),
        onSuccess: (reply) => {
          const result = reply._tag === "Done" ? Effect.succeed(reply.result) : errorOf(reply, "ok")
          return reply.spent ? Effect.zipRight(retire(seat), result) : result
        }
      })
    }

    const onFresh = Effect.fnUntraced(function* (seat: Seat, task: Task) {
      yield* seat.child?.kill ?? Effect.void
      if (closed) {
        return yield* errorOf(new Failure("converter_unavailable", "The converter has shut down."), "not_started")
      }
      swept ??= sweepScratch()
      const child = yield* start(program, budgets)
      seat.child = child
      yield* Effect.onError(ready(child), () => retire(seat))
      return yield* ask(seat, child, task)
    })

    const run = (seat: Seat, task: Task): Converting<unknown> =>
      seat.child?.isAlive()
        ? // What earlier documents left in a warm child's memory must not count against this one.
          Effect.catchIf(
            ask(seat, seat.child, task),
            ({ reason }) => reason === "memory_limit",
            () => onFresh(seat, task)
          )
        : onFresh(seat, task)

    return (task) => {
      const seated = seats.sit({ quick: task.lane === "quick", path: task.path }, (seat) =>
        Effect.uninterruptible(Effect.suspend(() => run(seat, task)))
      )
      // A caller that comes straight back would otherwise retake its permit before those who wait for it.
      return task.lane === "bulk" ? Effect.zipRight(Effect.yieldNow(), bulk.withPermits(1)(seated)) : seated
    }
  }
)
