/** Warm child processes, started on demand. Each serves one request at a time, under a deadline. */
import { resolve } from "node:path"
import { Converter } from "docflow"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { Failure, SETTINGS } from "./failure.js"
import type { Budgets } from "./options.js"
import { type Operation, Previewed, type Reply, type Request, Validated } from "./protocol.js"
import { sweepScratch } from "./scratch.js"
import { errorOf, malformed, type Subprocess, start } from "./subprocess.js"

type Converting<A> = Effect.Effect<A, Converter.ConverterError>
type OnNotice = (notice: unknown) => Effect.Effect<void>

export type Call = (request: Request, onNotice?: OnNotice) => Converting<unknown>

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
  /** The idle child that last did the same kind of work, whose code is the warmest; else any idle child. */
  readonly takeIdle: (operation: Operation) => Subprocess | undefined
  readonly putIdle: (child: Subprocess, operation: Operation) => void
  readonly start: Converting<Subprocess>
  readonly retire: (child: Subprocess) => Effect.Effect<void>
}

const makeChildren = Effect.fnUntraced(function* (program: string, budgets: Budgets) {
  const all = new Set<Subprocess>()
  let idle: Array<{ readonly child: Subprocess; readonly renders: boolean }> = []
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
    takeIdle: (operation) => {
      idle = idle.filter(({ child }) => child.isAlive())
      const index = idle.findLastIndex(({ renders }) => renders === (operation === "preview"))
      return idle.splice(index, 1)[0]?.child
    },
    putIdle: (child, operation) => void idle.push({ child, renders: operation === "preview" }),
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
    // Previews can never hold every slot, so the cheap calls do not wait behind them.
    const slots = yield* Effect.makeSemaphore(budgets.processes + 1)
    const previews = yield* Effect.makeSemaphore(budgets.processes)

    const ask = (child: Subprocess, request: Request, onNotice: OnNotice | undefined): Converting<Reply> =>
      Effect.suspend(() => {
        child.send(request)
        return within(replyOf(child, onNotice), budgets.deadline, () => overDeadline(budgets.deadline))
      })

    const settle = (child: Subprocess, { operation }: Request, reply: Converting<Reply>): Converting<unknown> =>
      reply.pipe(
        Effect.onError(() => children.retire(child)),
        Effect.tap(({ spent }) => (spent ? children.retire(child) : children.putIdle(child, operation))),
        Effect.flatMap((reply) => (reply._tag === "Done" ? Effect.succeed(reply.result) : errorOf(reply, "ok")))
      )

    const run: Call = (request, onNotice) =>
      Effect.suspend(() => {
        const onFresh = Effect.flatMap(children.start, (child) =>
          settle(child, request, Effect.interruptible(Effect.zipRight(ready(child), ask(child, request, onNotice))))
        )
        const warm = children.takeIdle(request.operation)
        if (warm === undefined) return onFresh
        // What earlier documents left in a warm child's memory must not count against this one.
        return settle(warm, request, Effect.interruptible(ask(warm, request, onNotice))).pipe(
          Effect.catchIf(
            ({ reason }) => reason === "memory_limit",
            () => onFresh
          )
        )
      })

    return (request, onNotice) => {
      const inSlot = slots.withPermits(1)(Effect.uninterruptible(run(request, onNotice)))
      return request.operation === "preview" ? previews.withPermits(1)(inSlot) : inSlot
    }
  }
)

export const TRANSFORMS: Converter.Service["transforms"] = { preview: "transform-v2", metadata: "transform-v1" }

export const serviceOf = (call: Call): Converter.Service => {
  const method = <A, I>(
    operation: Operation,
    schema: Schema.Schema<A, I>
  ): ((source: Converter.Source) => Converting<A>) => {
    const decode = Schema.decodeUnknown(schema)
    return ({ path, bytes }) =>
      Effect.flatMap(call({ operation, path: resolve(path), bytes }), (result) =>
        Effect.mapError(decode(result), malformed)
      )
  }
  return {
    transforms: TRANSFORMS,
    validate: method("validate", Validated),
    preview: method("preview", Previewed),
    metadata: method("metadata", Converter.Metadata)
  }
}
