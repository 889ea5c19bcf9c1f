/** Whether this process can do its work now. Cheap enough for a probe every few seconds. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Schema from "effect/Schema"
import type * as Blobs from "../documents/Blobs.js"
import { readMarker } from "../documents/internal/pairing.js"
import { Reader } from "../engine/index.js"

const PATIENCE_SECONDS = 3

const Status = Schema.Literal("up", "down")

/** What `health` gives. */
export const Health = Schema.Struct({
  /** The database and the blob store both answer. Without hints, work goes on by polling. */
  ready: Schema.Boolean,
  database: Status,
  blobs: Status,
  /** The LISTEN connection: `unused` in a process that waits for nothing, and absent while the database is down. */
  hints: Schema.optional(Reader.Health.fields.hints),
  /** For an operator: they may name paths and hosts. */
  problems: Schema.Array(Schema.String)
})
export type Health = typeof Health.Type

/** Disconnected, so that a call which cannot be interrupted does not hold up the answer. */
const ask = <A>(
  what: string,
  call: Effect.Effect<A, { readonly message: string }>
): Effect.Effect<Either.Either<A, string>> =>
  Effect.disconnect(call).pipe(
    Effect.mapError(({ message }) => message),
    Effect.timeoutFail({
      duration: PATIENCE_SECONDS * 1000,
      onTimeout: () => `The ${what} did not answer within ${PATIENCE_SECONDS} seconds.`
    }),
    Effect.either
  )

/** @internal */
export const check = Effect.fnUntraced(function* (
  reader: Reader.Service,
  blobs: Blobs.Service
): Effect.fn.Return<Health> {
  // An unmounted volume looks like an empty folder.
  const marked = Effect.filterOrFail(
    readMarker(blobs),
    (marker) => marker !== undefined,
    () => ({ message: `${blobs.location} is empty, or is no longer this installation's blob store.` })
  )
  const [database, store] = yield* Effect.all([ask("database", reader.health), ask("blob store", marked)], {
    concurrency: 2
  })
  const hints = Either.getOrUndefined(database)?.hints
  const problems = [database, store].flatMap((answer) => (answer._tag === "Left" ? [answer.left] : []))
  return {
    ready: problems.length === 0,
    database: Either.isRight(database) ? "up" : "down",
    blobs: Either.isRight(store) ? "up" : "down",
    hints,
    problems:
      hints === "down" ? [...problems, "The LISTEN connection is down, so new work is found by polling."] : problems
  }
})
