/** What a pass of clean-up has found, and how a stream of that is carried out and counted. */
import * as Effect from "effect/Effect"
import { sumAll } from "effect/Number"
import * as Stream from "effect/Stream"
import type { Trouble } from "../../documents/internal/chore.js"
import * as Cleanup from "../Cleanup.js"

export interface Finding extends Cleanup.Item {
  /** Looks again, and is false if the thing has come into use, or another pass has dealt with it. */
  readonly remove: Effect.Effect<boolean, Trouble>
}

export type Findings = Stream.Stream<Finding, Trouble>

export const countOf = ({ totals }: Cleanup.Report): number => sumAll(totals.map(({ count }) => count))

export const countsOf = (totals: Cleanup.Report["totals"]): Record<string, number> =>
  Object.fromEntries(totals.map(({ count, kind }) => [kind, count]))

/** One finding's trouble does not stop the rest. */
export const carryOut = Effect.fnUntraced(function* (
  findings: Findings,
  applied: boolean
): Effect.fn.Return<Cleanup.Report, Trouble> {
  const totals = new Map<Cleanup.Kind, Cleanup.Report["totals"][number]>()
  const items: Array<Cleanup.Item> = []
  const left = { spared: 0, errors: 0 }
  yield* Stream.runForEach(findings, ({ bytes, kind, remove, target }) =>
    Effect.matchEffect(applied ? remove : Effect.succeed(true), {
      onSuccess: (removed) =>
        Effect.sync(() => {
          if (!removed) return void left.spared++
          const before = totals.get(kind)
          totals.set(kind, { kind, count: (before?.count ?? 0) + 1, bytes: (before?.bytes ?? 0) + bytes })
          if (items.length < Cleanup.MAX_ITEMS) items.push({ kind, target, bytes })
        }),
      onFailure: ({ message, reason }) => {
        left.errors++
        return Effect.annotateLogs(Effect.logWarning("docflow.cleanup.error"), { kind, target, reason, cause: message })
      }
    })
  )
  return { applied, totals: [...totals.values()], items, ...left }
})
