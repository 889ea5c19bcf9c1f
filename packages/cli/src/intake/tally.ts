/** Counts how files ended, for the progress bar, the closing line and the exit code. */
import type { Document } from "docflow"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { EXIT } from "../errors.js"
import { Output } from "../terminal/Output.js"
import { count } from "../terminal/text.js"

const BAR_WIDTH = 24

export type Ending = Document.State | "skipped" | "not copied"
export type Tally = Map<Ending, number>

export const add = (tally: Tally, ending: Ending): void => void tally.set(ending, (tally.get(ending) ?? 0) + 1)

const total = (tally: Tally): number => [...tally.values()].reduce((sum, each) => sum + each, 0)

const breakdown = (tally: Tally): string => [...tally].map(([ending, amount]) => `${amount} ${ending}`).join(", ")

export const summary = (tally: Tally): string =>
  tally.size === 0 ? "No file was processed." : `${count(total(tally), "file")}: ${breakdown(tally)}.`

export const exitCode = (tally: Tally): number => {
  if (total(tally) === (tally.get("completed") ?? 0)) return EXIT.done
  return total(tally) === tally.get("skipped") ? EXIT.failed : EXIT.incomplete
}

/** On a terminal, counts `files` beside the work and draws a bar until the scope closes. */
export const showProgress = Effect.fnUntraced(function* (
  tally: Tally,
  files: Stream.Stream<unknown>
): Effect.fn.Return<void, never, Output | Scope.Scope> {
  const output = yield* Output
  if (!output.showsProgress) return
  let found: number | undefined
  const draw = Effect.suspend(() => {
    const done = total(tally)
    const filled = found ? Math.floor(BAR_WIDTH * Math.min(done / found, 1)) : 0
    return output.progress(
      `[${"#".repeat(filled).padEnd(BAR_WIDTH, "-")}] ${done}/${found ?? "?"}  ${breakdown(tally)}`
    )
  })
  yield* Effect.addFinalizer(() => output.progress(""))
  yield* Effect.forkScoped(
    Effect.map(Stream.runCount(files), (amount) => {
      found = amount
    })
  )
  yield* Effect.forkScoped(Effect.forever(Effect.zipRight(draw, Effect.sleep("100 millis"))))
})
