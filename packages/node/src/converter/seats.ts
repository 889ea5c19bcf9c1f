/** Decides which of a pool's places serves each call. */
import * as Effect from "effect/Effect"
import { KEPT_OPEN } from "./limits.js"
import type { Subprocess } from "./subprocess.js"

export interface Seat {
  /** It never renders, so quick calls do not wait behind previews, and its child does not compile the code for them. */
  readonly quickOnly: boolean
  child: Subprocess | undefined
  /** The files that the child has open. */
  paths: ReadonlyArray<string | undefined>
}

export interface Wish {
  readonly quick: boolean
  readonly path: string | undefined
}

export interface Seats {
  readonly all: ReadonlyArray<Seat>
  /** Waits for a seat, in order of arrival, and holds it for `use`. */
  readonly sit: <A, E>(wish: Wish, use: (seat: Seat) => Effect.Effect<A, E>) => Effect.Effect<A, E>
}

interface Waiter extends Wish {
  readonly grant: (seat: Seat) => void
}

const serves = ({ quickOnly }: Seat, { quick }: Wish): boolean => quick || !quickOnly

/** Best is a child that has the file open, then the seat for quick calls, then any child that is running. */
const bestFor = (wish: Wish, free: ReadonlySet<Seat>): Seat | undefined => {
  const able = [...free].filter((seat) => serves(seat, wish))
  return (
    able.findLast(({ paths }) => wish.path !== undefined && paths.includes(wish.path)) ??
    able.find(({ quickOnly }) => quickOnly) ??
    able.findLast(({ child }) => child?.isAlive()) ??
    able[0]
  )
}

/** `renderers` seats for any call, and one for quick calls alone. */
export const makeSeats = (renderers: number): Seats => {
  const all = Array.from(
    { length: renderers + 1 },
    (_, index): Seat => ({ quickOnly: index === renderers, child: undefined, paths: [] })
  )
  const free = new Set(all)
  const waiting = new Set<Waiter>()

  const vacate = (seat: Seat): void => {
    for (const waiter of waiting) {
      if (!serves(seat, waiter)) continue
      waiting.delete(waiter)
      waiter.grant(seat)
      return
    }
    free.add(seat)
  }

  const sit: Seats["sit"] = (wish, use) =>
    Effect.suspend(() => {
      let leave = (): void => {}
      const seated = Effect.async<Seat>((resume) => {
        const grant = (seat: Seat): void => {
          free.delete(seat)
          leave = () => vacate(seat)
          seat.paths = [...seat.paths.filter((path) => path !== wish.path), wish.path].slice(-KEPT_OPEN)
          resume(Effect.succeed(seat))
        }
        const seat = bestFor(wish, free)
        if (seat) return grant(seat)
        const waiter = { ...wish, grant }
        waiting.add(waiter)
        leave = () => waiting.delete(waiter)
      })
      return Effect.ensuring(
        Effect.flatMap(seated, use),
        Effect.sync(() => leave())
      )
    })
  return { all, sit }
}
