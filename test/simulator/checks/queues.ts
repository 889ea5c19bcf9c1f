import type { Model, QueueSettings } from "docflow"
import * as Exit from "effect/Exit"
import { QUEUE, SNOOZE_MS } from "../history.js"
import type { Stored } from "../world/facts.js"
import type { World } from "../world/world.js"
import { type Check, type Demand, label, orderOf } from "./check.js"

interface Placed {
  readonly job: Model.Job
  readonly run: Model.Run
}

const WHOLE_QUEUE = "the queue"
const scopeOf = ({ tenant }: Model.Run) => `tenant ${tenant ?? "none"}`

const settingsOf = ({ database }: World) =>
  (database.queues.find(({ id }) => id === QUEUE)?.body ?? {}) as QueueSettings.QueueSettings

const claimsOf = ({ diffs }: Stored): Array<Placed> =>
  diffs.flatMap(({ after: { run }, claimed }) => claimed.map((job) => ({ job, run })))

const allJobs = ({ database }: World): Array<Placed> =>
  [...database.runs.values()].flatMap(({ jobs, run }) => jobs.map((job) => ({ job, run })))

const LIMITS = ["scale", "concurrency", "tenantConcurrency", "rate", "tenantRate"] as const

const demandWithin = (world: World, demand: Demand, name: (typeof LIMITS)[number], used: number, limit?: number) => {
  demand(used <= (limit ?? used), () => `A claim made ${used} jobs, and the ${name} is ${limit}.`)
  if (used === limit) world.count(`claim up to the ${name}`)
}

export const withinLimits: Check = {
  guarantee: "limits of queues hold at every claim",
  situations: [...LIMITS.map((name) => `claim up to the ${name}`), "job kept back by a pause"],
  watch: (world, demand) => {
    /** The claims that were made under one rate, with the store's clock left alone. */
    const windows = new Map<string, Array<{ at: number; scope: string }>>()
    const regimes = new Map<string, string>()
    return {
      stored: (stored) => {
        const settings = settingsOf(world)
        for (const name of ["rate", "tenantRate"] as const) {
          const regime = `${settings[name]?.count} ${settings[name]?.perMs} ${world.storeOffsetMs}`
          if (regimes.get(name) !== regime) windows.set(name, [])
          regimes.set(name, regime)
        }
        if (stored.call.op !== "exchange") return
        if (settings.paused && allJobs(world).some(({ job }) => !job.worker)) world.count("job kept back by a pause")
        const claims = claimsOf(stored)
        if (claims.length === 0) return
        demand(!settings.paused, () => "A job was claimed from a paused queue.")
        const inHand = claims.length + [...world.working].filter(({ host }) => host === stored.host).length
        if (settings.scale) demandWithin(world, demand, "scale", inHand, settings.scale)
        else demand(inHand <= world.history.setup.concurrency, () => `${stored.host.name} took on ${inHand} jobs.`)

        const held = allJobs(world).filter(({ job }) => job.worker)
        demandWithin(world, demand, "concurrency", held.length, settings.concurrency)
        const now = world.storeNow()
        for (const { run } of claims) {
          const ofTenant = held.filter((other) => other.run.tenant === run.tenant).length
          demandWithin(world, demand, "tenantConcurrency", ofTenant, settings.tenantConcurrency)
          for (const name of ["rate", "tenantRate"] as const) {
            const [rate, window = []] = [settings[name], windows.get(name)]
            if (rate === undefined) continue
            const scope = name === "rate" ? WHOLE_QUEUE : scopeOf(run)
            window.push({ at: now, scope })
            const recent = window.filter((claim) => claim.scope === scope && claim.at > now - rate.perMs)
            demandWithin(world, demand, name, recent.length, rate.count)
          }
        }
      }
    }
  }
}

/** Holds keep jobs back, and among the rest a higher priority goes first. */
export const inTurn: Check = {
  guarantee: "turns follow holds and priorities",
  situations: ["job kept back by a hold", "job claimed ahead of a lower priority"],
  watch: (world, demand) => {
    const heldUntil = new Map<string, number>()
    const isHeld = (run: Model.Run) =>
      [WHOLE_QUEUE, scopeOf(run)].some((scope) => (heldUntil.get(scope) ?? 0) > world.storeNow())
    const priorityOf = (run: Model.Run) => orderOf(run)?.priority ?? 0
    return {
      changed: ({ after: { run }, attempts }) => {
        for (const { outcome, reason } of attempts) {
          if (outcome !== "snoozed" || !reason?.startsWith("task_hold")) continue
          const scope = reason === "task_hold_tenant" && run.tenant ? scopeOf(run) : WHOLE_QUEUE
          heldUntil.set(scope, Math.max(heldUntil.get(scope) ?? 0, world.storeNow() + SNOOZE_MS))
        }
      },
      stored: (stored) => {
        const { call, exit } = stored
        if (call.op === "commit" && Exit.isSuccess(exit)) {
          if (call.changes.some(({ lift }, index) => lift && (exit.value as Array<boolean>)[index])) heldUntil.clear()
        }
        if (call.op !== "exchange") return
        const due = allJobs(world).filter(({ job }) => !job.worker && job.at <= world.storeNow() && job.losses < 2)
        if (due.some(({ run }) => isHeld(run))) world.count("job kept back by a hold")
        const { fair, tenantConcurrency, tenantRate } = settingsOf(world)
        const takeTurns = fair || tenantConcurrency || tenantRate
        for (const { job, run } of claimsOf(stored)) {
          demand(!isHeld(run), () => `${label(job)} of ${run.id} was claimed during a hold.`)
          for (const other of job.losses < 2 ? due : []) {
            if (isHeld(other.run) || (takeTurns && other.run.tenant !== run.tenant)) continue
            const lead = priorityOf(run) - priorityOf(other.run)
            demand(lead >= 0, () => `${run.id} was claimed ahead of ${other.run.id}, which has a higher priority.`)
            if (lead > 0) world.count("job claimed ahead of a lower priority")
          }
        }
      }
    }
  }
}
