/** How every call leaves a process: it travels, passes a point, has its effect, passes another, and travels back. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import { type CallFault, describeAction } from "../history.js"
import type { Work } from "../world/facts.js"
import type { Host } from "../world/host.js"
import type { World } from "../world/world.js"

/** What the generator needs to know of a port. */
export interface Port {
  readonly name: string
  /** Each call, and about how often one document or one process makes it. */
  readonly calls: Readonly<Record<string, number>>
  /** The ways in which a call can go wrong before it has its effect, besides being `slow`. */
  readonly faults: ReadonlyArray<string>
  /** Whether a call can have its effect and still fail. */
  readonly losesReplies: boolean
}

export interface Call<A, E> {
  readonly name: string
  readonly perform: () => Exit.Exit<A, E>
  /** What the caller gets for a fault. */
  readonly fail: (how: string) => Exit.Exit<A, E>
  /** Another name for the point after it, where the result makes it a more interesting one. */
  readonly nameAfter?: (exit: Exit.Exit<A, E>) => string
  readonly workMs?: number
}

export const SLOW = "slow"
export const HANG = "hang"
export const REPLY_LOST = "reply lost"
export const APPLIED_LATE = "applied late"

/** Longer than any bound on stored text, and unfit for Postgres. */
export const UNRULY_TEXT = `nul \u0000 half \ud83d ${"long ".repeat(1000)}`

const failureOf = (exit: Exit.Exit<unknown, unknown>) =>
  Exit.isFailure(exit)
    ? (Option.getOrUndefined(Cause.failureOption(exit.cause)) as { reason?: string; exit?: string; _tag: string })
    : undefined

export const outcomeOf = (exit: Exit.Exit<unknown, unknown>): string => {
  if (Exit.isSuccess(exit)) return "ok"
  const failure = failureOf(exit)
  return failure?.reason ?? failure?._tag ?? (Cause.isDie(exit.cause) ? "defect" : "interrupted")
}

/**
 * A request that was sent has its effect even if the caller is interrupted, but not if its process dies first,
 * unless it is one that is applied late.
 */
export const call = <A, E>(world: World, host: Host, spec: Call<A, E>): Effect.Effect<A, E> =>
  Effect.async((resume) => {
    const { name } = spec
    const port = name.slice(0, name.indexOf("."))
    const answer = (exit: Exit.Exit<A, E>, ms = 0) => {
      if (Exit.isFailure(exit)) world.troubles.add(outcomeOf(exit))
      host.after(ms + world.latency(name), () => resume(exit))
    }
    const note = (fault: CallFault) => {
      world.count(`fault: ${port} ${fault.how}`)
      world.say(host.name, () => `! ${name}: ${describeAction(fault)}`)
      if (port === "store") world.trouble(host, fault.ms ?? 0)
    }
    const perform = () => {
      const exit = spec.perform()
      if (port !== "store") world.say(host.name, () => `${name}: ${outcomeOf(exit)}`)
      const fault = world.reach("after", spec.nameAfter?.(exit) ?? name, host)
      if (fault) note(fault)
      answer(fault ? spec.fail(fault.how) : exit, fault?.ms)
    }
    host.after(world.latency(name), () => {
      const fault = world.reach("before", name, host)
      if (host.dead && fault?.how !== APPLIED_LATE) return
      if (fault) note(fault)
      if (fault === undefined || fault.how === SLOW) host.after((spec.workMs ?? 0) + (fault?.ms ?? 0), perform)
      else if (fault.how !== HANG) answer(spec.fail(fault.how), spec.workMs)
      if (fault?.how === APPLIED_LATE) world.timeline.after(fault.ms ?? 0, spec.perform)
    })
  })

/** Announces when a stage's own work begins, and how it ends. */
export const watched = <A, E>(
  world: World,
  host: Host,
  about: Pick<Work, "run" | "stage" | "item" | "notification">,
  effect: Effect.Effect<A, E>
): Effect.Effect<A, E> =>
  Effect.acquireUseRelease(
    Effect.sync(() => {
      const claim = world.latestClaim(host, about.run, about.stage, about.item)
      const work: Work = { ...about, host, claim, startedAt: world.timeline.now }
      claim?.works.push(work)
      world.working.add(work)
      world.announce("began", work)
      return work
    }),
    () => effect,
    (work, exit) =>
      Effect.sync(() => {
        const { absentMs = 0, at = 0 } = work.claim ?? {}
        const awakeMs = world.timeline.now - at - (host.absentMs - absentMs)
        work.end = { how: outcomeOf(exit), converterExit: failureOf(exit)?.exit, awakeMs }
        if (work.end.how === "interrupted") world.say(host.name, () => `${about.stage} is interrupted`)
        world.working.delete(work)
        world.announce("ended", work)
      })
  )
