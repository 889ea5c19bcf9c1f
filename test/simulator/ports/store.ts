/** One process's connection to the store. */
import { type Change, type Reader, Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { runSyncExit } from "../world/database.js"
import type { StoreCall } from "../world/facts.js"
import type { Host } from "../world/host.js"
import type { World } from "../world/world.js"
import { APPLIED_LATE, call, type Port } from "./call.js"

/** An exchange is a `settle` if it carries changes, and otherwise a `poll`, which is a `claim` if it got a job. */
export const storePort: Port = {
  name: "store",
  calls: {
    settle: 5,
    poll: 6,
    claim: 2,
    commit: 3,
    nextNumber: 1,
    openLease: 2,
    renewLease: 6,
    closeLease: 1,
    rescue: 1,
    runs: 4,
    records: 7
  },
  faults: ["unavailable", "busy", "refused", APPLIED_LATE],
  losesReplies: true
}

const storeError = (how: string) => {
  const reason = how === "busy" || how === "refused" ? how : "unavailable"
  return Exit.fail(new Store.StoreError({ reason, message: `The store is ${reason}.` }))
}

/** A hint reaches its own process at once, and others late or never. */
const sendHints = (world: World, from: Host, hints: ReadonlyArray<[Change.Hint, string | undefined]>) => {
  for (const host of world.hosts) {
    if (host.listeners.size === 0 || (host !== from && !world.history.setup.hints)) continue
    for (const [hint, worker] of hints) {
      host.after(host === from ? 0 : world.latency("hint"), () => {
        for (const listener of host.listeners) listener(hint, host === from ? worker : undefined)
      })
    }
  }
}

const announceWrite = (world: World, host: Host, write: StoreCall, exit: Exit.Exit<unknown, unknown>) => {
  const { database } = world
  if (write.op === "openLease") host.hasWorked = true
  const known = database.events
  const claims = write.op === "exchange" && Exit.isSuccess(exit) ? (exit.value as Store.Reply).claims : []
  const diffs = database.refresh("changes" in write ? write.changes : [], claims)
  if (write.op === "prune") world.announce("pruned", database.dropPruned())
  for (const diff of diffs) world.announce("changed", { ...diff, host, call: write })
  world.announce("stored", { host, call: write, exit, diffs })
  for (const { body, id, key } of database.events) {
    if (!known.some((event) => event.id === id)) world.announce("arrived", { key: String(key), body: String(body) })
  }
  sendHints(world, host, database.hints.splice(0))
}

const nameAfterPoll = (exit: Exit.Exit<Store.Reply, unknown>) =>
  Exit.isSuccess(exit) && exit.value.claims.length > 0 ? "store.claim" : "store.poll"

export const connect = (world: World, host: Host): { store: Store.Service; reader: Reader.Service } => {
  const { reader, store } = world.database.memory
  const send = <A, E>(
    name: string,
    effect: Effect.Effect<A, E>,
    write?: StoreCall,
    nameAfter?: (exit: Exit.Exit<A, unknown>) => string
  ) =>
    call<A, E | Store.StoreError>(world, host, {
      name: `store.${name}`,
      fail: storeError,
      ...(nameAfter && { nameAfter }),
      perform: () => {
        if (world.timeline.now < Math.max(world.outage?.until ?? 0, host.cutOffUntil)) return storeError("unavailable")
        const exit = runSyncExit(effect)
        if (write) announceWrite(world, host, write, exit)
        return exit
      }
    })
  return {
    store: {
      inTransaction: store.inTransaction,
      nextNumber: send("nextNumber", store.nextNumber),
      commit: (changes) => send("commit", store.commit(changes), { op: "commit", changes }),
      exchange: (request) =>
        request.changes.length > 0
          ? send("settle", store.exchange(request), { op: "exchange", ...request })
          : send("poll", store.exchange(request), { op: "exchange", ...request }, nameAfterPoll),
      openLease: (worker, ...rest) => send("openLease", store.openLease(worker, ...rest), { op: "openLease", worker }),
      renewLease: (worker, ...rest) =>
        send("renewLease", store.renewLease(worker, ...rest), { op: "renewLease", worker }),
      closeLease: (worker) => send("closeLease", store.closeLease(worker), { op: "closeLease", worker }),
      rescue: (page) => send("rescue", store.rescue(page), { op: "rescue" }),
      prune: (limit, only) => send("prune", store.prune(limit, only), { op: "prune" }),
      publish: (limit) => send("publish", store.publish(limit)),
      subscribe: (listener) =>
        Effect.acquireRelease(
          Effect.sync(() => void host.listeners.add(listener)),
          () => Effect.sync(() => host.listeners.delete(listener))
        )
    },
    reader: {
      now: send("now", reader.now),
      queues: send("queues", reader.queues),
      items: (run, stage) => send("items", reader.items(run, stage)),
      runs: (filter) => send("runs", reader.runs(filter)),
      records: (filter) => send("records", reader.records(filter)),
      ledger: (runs) => send("ledger", reader.ledger(runs)),
      tally: (filter) => send("tally", reader.tally(filter)),
      outbox: (filter) => send("outbox", reader.outbox(filter)),
      workers: send("workers", reader.workers),
      activity: (span) => send("activity", reader.activity(span)),
      health: send("health", reader.health)
    }
  }
}
