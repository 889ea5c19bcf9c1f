/** Lets concurrent callers share a commit: sends at once when idle, and gathers while a commit is in flight. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { Change } from "../Change.js"
import type * as Store from "../Store.js"
import { makeSignal, repeat } from "./signal.js"

const MAX_BATCH = 500
/**
 * Callers who have just been answered get this long to join the next batch, which is enough for a few Promises. Otherwise
 * they would split into two groups, and each wait for the other's commit. No timer is involved.
 */
const MAX_YIELDS = 16
/** Blocked changes that may be waiting in the store at once, each on a connection. */
const MAX_BLOCKED = 2

/** Another transaction is waited out for as long as it lasts, as a plain statement would. */
export const WHILE_BUSY: Schedule.Schedule<number> = Schedule.spaced(50)

interface Waiter {
  readonly change: Change
  readonly resume: (result: Effect.Effect<boolean, Store.StoreError>) => void
  abandoned: boolean
}

const rowsOf = ({ record, runs }: Change): Array<string> => {
  const rows = runs.map(({ run }) => run.id)
  return record ? [...rows, `${record.kind}\n${record.id}`] : rows
}

/** Splits off a batch in which no two changes touch the same row. */
const takeBatch = (waiters: ReadonlyArray<Waiter>): { batch: Array<Waiter>; rest: Array<Waiter> } => {
  const touched = new Set<string>()
  const batch: Array<Waiter> = []
  const rest: Array<Waiter> = []
  for (const waiter of waiters) {
    if (waiter.abandoned) continue
    const rows = batch.length < MAX_BATCH ? rowsOf(waiter.change) : undefined
    if (rows === undefined || rows.some((row) => touched.has(row))) {
      rest.push(waiter)
    } else {
      for (const row of rows) touched.add(row)
      batch.push(waiter)
    }
  }
  return { batch, rest }
}

export const makeBatcher = Effect.fnUntraced(function* (
  store: Store.Service
): Effect.fn.Return<(change: Change) => Effect.Effect<boolean, Store.StoreError>, never, Scope.Scope> {
  const scope = yield* Effect.scope
  const signal = makeSignal()
  let waiting: Array<Waiter> = []

  const blocked = yield* Effect.makeSemaphore(MAX_BLOCKED)

  const commit = (batch: ReadonlyArray<Waiter>): Effect.Effect<void, Store.StoreError> =>
    Effect.map(store.commit(batch.map(({ change }) => change)), (applied) => {
      for (const [index, { resume }] of batch.entries()) resume(Exit.succeed(applied[index] === true))
    })
  const orTell = (
    batch: ReadonlyArray<Waiter>,
    work: Effect.Effect<unknown, Store.StoreError>
  ): Effect.Effect<unknown> =>
    Effect.catchAllCause(work, (cause) =>
      Effect.sync(() => {
        for (const { resume } of batch) resume(Exit.failCause(cause))
      })
    )
  const waitOut = (batch: ReadonlyArray<Waiter>): Effect.Effect<unknown> =>
    orTell(
      batch,
      Effect.retry(blocked.withPermits(1)(commit(batch)), {
        schedule: WHILE_BUSY,
        while: ({ reason }) => reason === "busy" && batch.some(({ abandoned }) => !abandoned)
      })
    )
  // What the store would not take goes on off the main lane, so that one bad or blocked change holds up no other.
  const send = (batch: ReadonlyArray<Waiter>): Effect.Effect<unknown> =>
    orTell(
      batch,
      Effect.catchAll(commit(batch), (error) => {
        if (batch.length === 1 && error.reason === "busy") return Effect.forkIn(waitOut(batch), scope)
        if (batch.length === 1 || error.reason === "unavailable") return Effect.fail(error)
        const halves = Arr.chunksOf(batch, Math.ceil(batch.length / 2))
        return Effect.forkIn(Effect.forEach(halves, send, { concurrency: 2 }), scope)
      })
    )

  const rejoined = (expected: number, yields: number): Effect.Effect<void> =>
    yields === 0 || waiting.length >= expected
      ? Effect.void
      : Effect.flatMap(Effect.yieldNow(), () => rejoined(expected, yields - 1))

  const pass = Effect.suspend(() => {
    const { batch, rest } = takeBatch(waiting)
    waiting = rest
    if (batch.length === 0) return signal.next
    return Effect.flatMap(send(batch), () => rejoined(waiting.length + batch.length, MAX_YIELDS))
  })
  yield* Effect.forkScoped(Effect.interruptible(repeat(pass)))

  return (change) =>
    Effect.async((resume) => {
      const waiter: Waiter = { change, resume, abandoned: false }
      waiting.push(waiter)
      signal.raise()
      return Effect.sync(() => {
        waiter.abandoned = true
      })
    })
})
