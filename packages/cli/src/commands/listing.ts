/** What the commands that list things share. */
import type * as Options from "@effect/cli/Options"
import { Search } from "docflow"
import * as Effect from "effect/Effect"
import type { CommandError } from "../errors.js"
import type * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import { A_COUNT, A_MOMENT, moment, positive } from "../terminal/values.js"
import { optional, parsed } from "./definition.js"

/** A listing is empty where there is no installation. */
export const emptyListing = ({ message }: Installation.NoInstallation): Effect.Effect<void, never, Output.Output> =>
  Output.note(message)

export const stateFlag = <State extends string>(states: ReadonlyArray<State>): Options.Options<State | undefined> =>
  optional(
    parsed("state", `one of ${states.join(", ")}`, (text) => states.find((state) => state === text)),
    "S",
    `One of ${states.join(", ")}`
  )

export const limitFlag: Options.Options<number | undefined> = optional(
  parsed("limit", A_COUNT, positive),
  "N",
  `At most this many; by default ${Search.DEFAULT_LIMIT} on a terminal, and otherwise all`
)

export const momentFlag = (name: string, description: string): Options.Options<Date | undefined> =>
  optional(parsed(name, A_MOMENT, moment), "TIME", `${description}, as in 2026-03-01 or 2h`)

type Page<A> = readonly [items: ReadonlyArray<A>, next: string | undefined]

export const printPages = Effect.fnUntraced(function* <A, E>(
  limit: number | undefined,
  read: (page: { readonly cursor: string | undefined; readonly limit: number }) => Effect.Effect<Page<A>, E>,
  line: (item: A) => string
): Effect.fn.Return<void, E | CommandError, Output.Output> {
  const output = yield* Output.Output
  // A script gets every match, since it would not see that some were left out.
  let left = limit ?? (process.stdout.isTTY ? Search.DEFAULT_LIMIT : Number.POSITIVE_INFINITY)
  let cursor: string | undefined
  do {
    const [items, next]: Page<A> = yield* read({ cursor, limit: Math.min(left, Search.MAX_LIMIT) })
    for (const item of items) yield* output.result(item, line(item))
    left -= items.length
    cursor = next
  } while (cursor !== undefined && left > 0 && output.hasReader())
  if (cursor !== undefined && left === 0 && limit === undefined) yield* output.note("--limit N shows more.")
})
