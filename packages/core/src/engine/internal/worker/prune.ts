/** Every worker prunes. The store skips what another has in hand, so they need no leader. */
import * as Effect from "effect/Effect"
import type * as Store from "../../Store.js"

const BATCH = 500
const IDLE_MS = 30_000
/** Between full batches, so that a large backlog leaves the database time for work. */
const BUSY_MS = 20

export const prune = (store: Store.Service): Effect.Effect<never> =>
  Effect.gen(function* () {
    for (let pruned = 0; ;) {
      yield* Effect.sleep(pruned === BATCH ? BUSY_MS : IDLE_MS)
      // An outage is the other loops' to report.
      pruned = yield* Effect.orElseSucceed(store.prune(BATCH), () => 0)
    }
  })
