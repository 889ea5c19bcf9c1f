/** Rides out a store that is down: backs off, and logs once when it goes and once when it is back. */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../Store.js"

const FIRST_PAUSE_MS = 50

export interface Outage {
  /** Records a failed call, and waits longer for each `tries` before it. */
  readonly pause: (error: StoreError, tries: number) => Effect.Effect<void>
  /** Records a call that was answered. */
  readonly answered: Effect.Effect<void>
  /** Makes `call` until the store answers. */
  readonly outlast: <A, E extends { readonly _tag: string }>(
    call: Effect.Effect<A, E | StoreError>
  ) => Effect.Effect<A, Exclude<E, StoreError>>
  /** How long the store has answered for since it last failed. */
  readonly calmForMs: () => number
}

const isStoreError = (error: { readonly _tag: string }): error is StoreError => error._tag === "StoreError"

export const makeOutage = (now: () => number, maxPauseMs: number): Outage => {
  let down = false
  let calmSince = Number.NEGATIVE_INFINITY

  const pause: Outage["pause"] = Effect.fnUntraced(function* (error, tries) {
    if (!down) yield* Effect.logWarning(`The worker cannot use the database, and will keep trying: ${error.message}`)
    down = true
    yield* Effect.sleep(Math.min(FIRST_PAUSE_MS * 2 ** tries, maxPauseMs))
  })

  const answered = Effect.suspend(() => {
    if (!down) return Effect.void
    down = false
    calmSince = now()
    return Effect.logInfo("The database is back.")
  })

  const outlast = <A, E extends { readonly _tag: string }>(
    call: Effect.Effect<A, E | StoreError>,
    tries = 0
  ): Effect.Effect<A, Exclude<E, StoreError>> =>
    Effect.matchEffect(call, {
      onSuccess: (value) => Effect.as(answered, value),
      onFailure: (error) =>
        isStoreError(error)
          ? Effect.flatMap(pause(error, tries), () => outlast(call, tries + 1))
          : Effect.fail(error as Exclude<E, StoreError>)
    })

  return { pause, answered, outlast, calmForMs: () => (down ? 0 : now() - calmSince) }
}
