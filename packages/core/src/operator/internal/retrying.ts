/** What follows an operator's retry. */
import * as Effect from "effect/Effect"
import { stopBackingOff, wasRateLimited } from "../../documents/internal/webhook.js"
import type { Model, Store } from "../../engine/index.js"
import { dropOutdatedEvents } from "./letters/events.js"
import type { Scope } from "./scope.js"

/** `runs` are as they were before it. */
export const afterRetry = Effect.fnUntraced(function* (
  scope: Scope,
  runs: ReadonlyArray<Model.Run>
): Effect.fn.Return<void, Store.StoreError> {
  // The hold is on every tenant's notifications, so no one of them may end it.
  if (scope.tenant === undefined && runs.some(wasRateLimited)) yield* stopBackingOff(scope.engine)
  const failed = runs.filter(({ state }) => state === "failed")
  if (failed.length > 0) yield* dropOutdatedEvents(scope, failed)
})
