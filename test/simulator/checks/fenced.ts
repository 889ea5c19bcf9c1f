import * as Exit from "effect/Exit"
import { LEASE_MS } from "../history.js"
import type { Host } from "../world/host.js"
import type { World } from "../world/world.js"
import { type Check, label } from "./check.js"

interface Lease {
  readonly host: Host
  expiresAt: number
  closed: boolean
}

/** Time for an interruption to take effect. */
const SLACK_MS = 50

/** A rescuer can know of an outage only if it was there, and well, when that began. */
const mayLoseLease = ({ outage, storeClockMoved }: World, holder: Host, rescuer: Host) =>
  storeClockMoved ||
  holder.troubledUntil !== undefined ||
  holder.dead ||
  (outage !== undefined && (rescuer.troubledUntil !== undefined || rescuer.bornAt >= outage.from))

export const fenced: Check = {
  guarantee: "4 fenced",
  watch: (world, demand) => {
    const leases = new Map<string, Lease>()
    const renewedAt = new Map<Host, number>()
    return {
      changed: ({ attempts, before, call, claimed }) => {
        const worker = call.op === "exchange" ? call.worker : undefined
        const open = leases.get(worker ?? "")?.closed === false
        for (const job of claimed) {
          demand(open && job.worker === worker, () => `${label(job)} was claimed without an open lease.`)
        }
        for (const entry of attempts) {
          const job = before?.jobs.find(({ attempt, id }) => id === entry.job && attempt === entry.attempt)
          demand(open, () => `${label(entry)} was committed without an open lease.`)
          demand(job?.worker !== undefined, () => `${label(entry)} was committed with a token that no longer held.`)
          if (entry.reason === "worker_lost") {
            demand(leases.get(job?.worker ?? "")?.closed, () => `${label(entry)} was taken from an open lease.`)
          } else {
            demand(job?.worker === worker, () => `${label(entry)} was committed by a worker that did not hold it.`)
          }
        }
      },
      stored: ({ call, exit, host }) => {
        if (Exit.isFailure(exit) || call.op === "prune" || call.op === "commit" || call.op === "exchange") return
        const now = world.storeNow()
        if (call.op === "rescue") {
          for (const lease of leases.values()) {
            if (lease.closed || lease.expiresAt >= now) continue
            lease.closed = true
            demand(mayLoseLease(world, lease.host, host), () => `${lease.host.name} was well, and lost its lease.`)
          }
          return
        }
        const lease = leases.get(call.worker) ?? { host, expiresAt: now + LEASE_MS, closed: false }
        leases.set(call.worker, lease)
        if (call.op === "closeLease") lease.closed = true
        if (call.op !== "renewLease") return
        demand(!lease.closed, () => `${host.name} renewed a lease that had been closed.`)
        lease.expiresAt = now + LEASE_MS
        renewedAt.set(host, host.monotonicMs())
      },
      tick: () => {
        for (const { host, stage, startedAt } of world.working) {
          if (host.frozen || world.timeline.now < Math.max(host.thawedAt, startedAt) + SLACK_MS) continue
          const silentMs = host.monotonicMs() - (renewedAt.get(host) ?? 0)
          demand(silentMs <= LEASE_MS + SLACK_MS, () => `${host.name} goes on with ${stage} after its lease lapsed.`)
        }
      }
    }
  }
}
