/** One process's way to its store, which a test can watch and break. Unlike the kit's Faults, it can hold calls up and see replies. */
import { Store } from "docflow"
import { Effect } from "effect"

export interface Link {
  readonly store: Store.Service
  /** Every exchange that reached the store. */
  readonly exchanges: ReadonlyArray<Store.Exchange>
  /** Calls wait, unsent, until `mend`. To everyone else, the process is dead. */
  readonly freeze: () => void
  /** Calls fail until `mend`. */
  readonly cut: () => void
  readonly mend: () => void
  /** The next call that `matches` is applied, and its caller is told that no answer came. */
  readonly loseReply: (matches: (call: Pick<Store.Exchange, "changes">, reply: unknown) => boolean) => void
  readonly repliesLost: () => number
  /** Calls that `matches` accepts wait, unsent, until `release`. */
  readonly stall: (
    matches: (call: Pick<Store.Exchange, "changes">) => boolean
  ) => Effect.Effect<{ readonly reached: Effect.Effect<void>; readonly release: Effect.Effect<void> }>
  /** Tells workers that there may be jobs, as their next poll would. */
  readonly poke: () => void
}

const unavailable = () => new Store.StoreError({ reason: "unavailable", message: "connection reset" })

export const makeLink = (inner: Store.Service): Link => {
  const thawed = Effect.unsafeMakeLatch(true)
  const exchanges: Array<Store.Exchange> = []
  const listeners = new Set<Parameters<Store.Service["subscribe"]>[0]>()
  let isCut = false
  let toLose: Parameters<Link["loseReply"]>[0] | undefined
  let repliesLost = 0
  let delay = (_: Pick<Store.Exchange, "changes">): Effect.Effect<void> => Effect.void

  const pass = <A, E>(call: () => Effect.Effect<A, E>) =>
    thawed.whenOpen(Effect.suspend((): Effect.Effect<A, E | Store.StoreError> => (isCut ? unavailable() : call())))
  const write = <A, E>(request: Pick<Store.Exchange, "changes">, call: () => Effect.Effect<A, E>) =>
    Effect.tap(
      Effect.zipRight(
        Effect.suspend(() => delay(request)),
        pass(call)
      ),
      (reply) => {
        if (!toLose?.(request, reply)) return Effect.void
        toLose = undefined
        repliesLost++
        return Effect.fail(unavailable())
      }
    )

  return {
    exchanges,
    store: {
      ...inner,
      commit: (changes) => write({ changes }, () => inner.commit(changes)),
      exchange: (request) =>
        write(request, () => {
          exchanges.push(request)
          return inner.exchange(request)
        }),
      openLease: (...args) => pass(() => inner.openLease(...args)),
      renewLease: (...args) => pass(() => inner.renewLease(...args)),
      closeLease: (worker) => pass(() => inner.closeLease(worker)),
      rescue: (page) => pass(() => inner.rescue(page)),
      subscribe: (listener) => {
        listeners.add(listener)
        return inner.subscribe(listener)
      }
    },
    freeze: () => thawed.unsafeClose(),
    cut: () => {
      isCut = true
    },
    mend: () => {
      isCut = false
      thawed.unsafeOpen()
    },
    loseReply: (matches) => {
      toLose = matches
    },
    repliesLost: () => repliesLost,
    stall: (matches) =>
      Effect.map(Effect.all([Effect.makeLatch(), Effect.makeLatch()]), ([reached, released]) => {
        delay = (call) => (matches(call) ? Effect.zipRight(reached.open, released.await) : Effect.void)
        return { reached: reached.await, release: released.open }
      }),
    poke: () => {
      for (const listener of listeners) listener("queued")
    }
  }
}
