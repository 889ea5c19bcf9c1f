/** Where an idle worker takes a start from this process's callers, to commit and claim it in one round trip. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Engine from "../../Engine.js"
import { AddCourier } from "../commits.js"
import type { Signal } from "../signal.js"
import type { Passenger } from "./committer.js"
import type { Settings } from "./settings.js"

export interface Desk {
  /** True while the worker is waiting for something to do. */
  open: boolean
  passenger: Passenger | undefined
}

/** Takes one start at a time from this process's callers, if its first job is due and is one that the worker runs. */
export const openDesk = Effect.fnUntraced(function* <R>(
  engine: Engine.Service,
  settings: Settings<R>,
  signal: Signal
): Effect.fn.Return<Desk, never, Scope.Scope> {
  const desk: Desk = { open: false, passenger: undefined }
  yield* Effect.addFinalizer(() => Effect.sync(() => desk.passenger?.done(undefined)))
  yield* engine[AddCourier]({
    takes: ({ runs }) => {
      const job = runs[0]?.jobs[0]
      return desk.open && job !== undefined && !job.due && settings.queues.some(({ kinds }) => kinds.includes(job.kind))
    },
    carry: (change, done) => {
      desk.open = false
      desk.passenger = { change, done }
      signal.raise()
    }
  })
  return desk
})
