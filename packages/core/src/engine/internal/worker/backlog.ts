/** The attempts that have ended but are not yet committed, grouped by run, and the order in which to send them. */
import type { AttemptEnded } from "../../Event.js"
import type { Run } from "../../Model.js"
import { type Plan, stageOf } from "../../Plan.js"

const MAX_BATCH = 1000

/** A run of which the worker holds at least one job. */
export interface Held {
  readonly plan: Plan
  /** The newest revision seen, so that branches which end one after another do not conflict. */
  run: Run
  holds: number
  /** By token. */
  readonly ended: Map<string, AttemptEnded>
  /** How many times the store has refused this run's change when sent alone. */
  refusals: number
  /** True while it is in a batch, or set aside to be sent apart from the others. */
  apart: boolean
}

export interface Backlog {
  readonly hold: (plan: Plan, run: Run) => Held
  /** An attempt that is already here is ignored: a rescue can list a job again before its loss has committed. */
  readonly add: (held: Held, event: AttemptEnded) => void
  /** The next runs to commit. Each must come back through `release` or `setAside`. */
  readonly take: () => ReadonlyArray<Held>
  /** Ends a run's turn. Those of its attempts that are not `settled` go into a later batch. */
  readonly release: (held: Held, settled: ReadonlyArray<AttemptEnded>) => void
  /** Makes these runs a batch of their own. */
  readonly setAside: (batch: ReadonlyArray<Held>) => void
  /** Ended attempts of the queue that have had to be sent again, more than once, as rivals changed their run. */
  readonly stalledIn: (queue: string) => number
  readonly hasReady: () => boolean
  /** True if no job is held, running or ended. */
  readonly isEmpty: () => boolean
}

const tokenOf = ({ job }: AttemptEnded): string => `${job.id}:${job.attempt}`

export const observe = (held: Held, run: Run): void => {
  if (run.revision > held.run.revision) held.run = run
}

export const makeBacklog = (): Backlog => {
  const runs = new Map<string, Held>()
  const ready = new Set<Held>()
  const defeats = new Map<Held, number>()
  const aside: Array<ReadonlyArray<Held>> = []

  return {
    hold: (plan, run) => {
      const held = runs.get(run.id) ?? { plan, run, holds: 0, ended: new Map(), refusals: 0, apart: false }
      runs.set(run.id, held)
      observe(held, run)
      held.holds++
      return held
    },
    add: (held, event) => {
      const token = tokenOf(event)
      if (held.ended.has(token)) held.holds--
      else held.ended.set(token, event)
      if (!held.apart) ready.add(held)
    },
    take: () => {
      const suspects = aside.shift()
      if (suspects) return suspects
      const batch: Array<Held> = []
      for (const held of ready) {
        ready.delete(held)
        held.apart = true
        if (batch.push(held) === MAX_BATCH) break
      }
      return batch
    },
    release: (held, settled) => {
      held.apart = false
      if (settled.length === held.ended.size) held.ended.clear()
      else for (const event of settled) held.ended.delete(tokenOf(event))
      held.holds -= settled.length
      if (settled.length > 0) defeats.delete(held)
      else defeats.set(held, (defeats.get(held) ?? 0) + 1)
      if (held.ended.size > 0) ready.add(held)
      if (held.holds === 0) runs.delete(held.run.id)
    },
    setAside: (batch) => void aside.push(batch),
    stalledIn: (queue) => {
      let stalled = 0
      for (const [{ ended, plan }, count] of defeats) {
        if (count > 1) for (const { job } of ended.values()) if (stageOf(plan, job.stage).queue === queue) stalled++
      }
      return stalled
    },
    hasReady: () => ready.size > 0 || aside.length > 0,
    isEmpty: () => runs.size === 0
  }
}
