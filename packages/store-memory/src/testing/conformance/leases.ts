/** Leases, and the rescue of jobs whose worker is gone. */
import * as TestClock from "effect/TestClock"
import { type Case, check, each, first, insert, isClosed, LEASE_MS, runsOf, same, settle } from "./kit.js"

const ALL = { afterJob: 0, limit: 100 }

export const leases: ReadonlyArray<Case> = [
  check("a lease that was never opened is closed", function* ({ store }) {
    yield* isClosed(store.renewLease("stranger"))
    yield* isClosed(
      store.exchange({ worker: "stranger", sequence: 1, changes: [], demands: [], bars: [], alone: false })
    )
    yield* store.closeLease("stranger")
  }),

  check("a lease lasts its duration from each renewal", function* ({ store, worker, write }) {
    yield* write(insert("r"))
    yield* (yield* worker()).claim()
    yield* TestClock.adjust(LEASE_MS - 1)
    same(yield* store.rescue(ALL), [])
    same(yield* store.renewLease("w"), { stopped: [], rescuable: false })
    yield* TestClock.adjust(LEASE_MS - 1)
    same(yield* store.rescue(ALL), [])
    yield* TestClock.adjust(2)
    same(runsOf(yield* store.rescue(ALL)), ["r"])
  }),

  check("opening a lease again changes nothing", function* ({ store, worker, write }) {
    yield* write(insert("r"))
    const { claim } = yield* worker()
    const held = yield* claim({ sequence: 1 })
    yield* TestClock.adjust(LEASE_MS + 1)
    yield* store.openLease("w", 10 * LEASE_MS)
    same(yield* claim({ sequence: 1 }), held)
    same(yield* store.rescue(ALL), held)
    yield* store.openLease("w", LEASE_MS)
    yield* isClosed(store.renewLease("w"))
  }),

  check("a lease that has run out can be used and renewed until a rescue", function* ({ store, worker, write }) {
    yield* write(insert("r"))
    const { claim } = yield* worker()
    yield* TestClock.adjust(10 * LEASE_MS)
    same(runsOf(yield* claim()), ["r"])
    same(yield* store.renewLease("w"), { stopped: [], rescuable: false })
    same(yield* store.rescue(ALL), [])
  }),

  check("after a rescue, the worker can neither renew, commit nor claim", function* ({ everything, store, ...kit }) {
    yield* kit.write(insert("r"))
    const { claim, exchange } = yield* kit.worker()
    const held = first(yield* claim({ sequence: 1 }))
    yield* kit.write(insert("waiting"))
    yield* TestClock.adjust(LEASE_MS + 1)
    same(yield* store.rescue(ALL), [held])
    const before = yield* everything
    yield* isClosed(store.renewLease("w"))
    yield* isClosed(exchange({ sequence: 1 }))
    yield* isClosed(exchange({ changes: each(settle(held)) }))
    yield* isClosed(claim())
    same(yield* everything, before)
  }),

  check("there is something to rescue until the lost jobs are settled", function* ({ store, worker, write }) {
    yield* write(insert("r"))
    yield* (yield* worker("dead")).claim()
    yield* worker("dead and idle")
    yield* TestClock.adjust(LEASE_MS + 1)
    const { claim } = yield* worker("live")
    same((yield* store.renewLease("live")).rescuable, true)
    const orphan = first(yield* store.rescue(ALL))
    same(yield* claim(), [])
    same((yield* store.renewLease("live")).rescuable, true)
    same(yield* store.rescue(ALL), [orphan])

    const {
      attempt,
      losses,
      worker: holder
    } = first(yield* claim({ changes: each(settle(orphan, { losses: 1 })) })).job
    same({ attempt, losses, holder }, { attempt: 2, losses: 1, holder: "live" })
    same(yield* store.rescue(ALL), [])
    same((yield* store.renewLease("live")).rescuable, false)
    yield* isClosed(store.renewLease("dead"))
    yield* isClosed(store.renewLease("dead and idle"))
  }),

  check("closing a lease gives up its jobs at once", function* ({ store, worker, write }) {
    yield* write(insert("r"))
    const held = yield* (yield* worker("busy")).claim()
    for (const name of ["idle", "live"]) yield* worker(name)
    yield* store.closeLease("idle")
    yield* isClosed(store.renewLease("idle"))
    same(yield* store.rescue(ALL), [])
    yield* store.closeLease("busy")
    yield* isClosed(store.renewLease("busy"))
    same((yield* store.renewLease("live")).rescuable, true)
    same(yield* store.rescue(ALL), held)
  }),

  check("a rescue lists lost jobs in pages, in order of id, and no live worker's", function* ({ store, ...kit }) {
    const workers = [yield* kit.worker("z"), yield* kit.worker("live"), yield* kit.worker("a")]
    for (const [n, { claim }] of [...workers, ...workers].entries()) {
      yield* kit.write(insert(`r${n}`))
      yield* claim()
    }
    yield* TestClock.adjust(LEASE_MS + 1)
    yield* store.renewLease("live")
    const page = yield* store.rescue({ afterJob: 0, limit: 3 })
    same(runsOf(page), ["r0", "r2", "r3"])
    same(runsOf(yield* store.rescue({ afterJob: first(page.slice(-1)).job.id, limit: 3 })), ["r5"])
  })
]
