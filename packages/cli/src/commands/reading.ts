/** The commands that only read. */
import * as Command from "@effect/cli/Command"
import { Docflow, Document, type InvalidInput, Search, type Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { CommandError } from "../errors.js"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import * as Views from "../terminal/views.js"
import { type AnyCommand, documentArgument, optional, parsed, switchFlag, textFlag } from "./definition.js"

const UNIT_MS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }

const milliseconds = (text: string): number | undefined => {
  const [, amount, unit = ""] = /^(\d{1,6}(?:\.\d+)?)([a-z])$/.exec(text) ?? []
  return UNIT_MS[unit] && Math.round(Number(amount) * UNIT_MS[unit])
}

/** A listing is empty where there is no installation. */
const emptyListing = ({ message }: Installation.NoInstallation): Effect.Effect<void, never, Output.Output> =>
  Output.note(message)

export const status: AnyCommand = Command.make(
  "status",
  { doc: documentArgument, history: switchFlag("history", "Add every attempt and action, of every input version") },
  Effect.fnUntraced(function* ({ doc, history: withHistory }) {
    const docflow = yield* Docflow.Docflow
    const document = yield* docflow.status(doc)
    const history = withHistory ? yield* docflow.history(document.document) : undefined
    const timeline = history ? ["", ...history.map(Views.historyEntry)] : []
    yield* Output.result({ ...document, history }, ...Views.status(document), ...timeline)
  }, Installation.read)
).pipe(Command.withDescription("Show a document, by its id or key"))

export const attempts: AnyCommand = Command.make(
  "attempts",
  { doc: documentArgument, stage: textFlag("stage", "S", "Only this stage") },
  Effect.fnUntraced(function* ({ doc, stage }) {
    const docflow = yield* Docflow.Docflow
    for (const attempt of yield* docflow.attempts(doc, { stage })) {
      yield* Output.result(attempt, Views.attempt(attempt, stage === undefined))
    }
  }, Installation.read)
).pipe(Command.withDescription("Show the attempts of a document's current input version"))

const printMatches = Effect.fnUntraced(function* (
  filter: Search.Filter
): Effect.fn.Return<void, InvalidInput | Store.StoreError | CommandError, Docflow.Docflow | Output.Output> {
  const [docflow, output] = yield* Effect.all([Docflow.Docflow, Output.Output])
  // A script gets every match, since it would not see that some were left out.
  let left = filter.limit ?? (process.stdout.isTTY ? Search.DEFAULT_LIMIT : Number.POSITIVE_INFINITY)
  let cursor: string | undefined
  do {
    const page: Search.Page = yield* docflow.list({ ...filter, cursor, limit: Math.min(left, Search.MAX_LIMIT) })
    for (const document of page.documents) yield* output.result(document, Views.summary(document))
    left -= page.documents.length
    cursor = page.next
  } while (cursor !== undefined && left > 0 && output.hasReader())
  if (cursor !== undefined && left === 0 && filter.limit === undefined) yield* output.note("--limit N shows more.")
})

const STATES = Document.State.literals

export const list: AnyCommand = Command.make(
  "list",
  {
    state: optional(
      parsed("state", `one of ${STATES.join(", ")}`, (text) => STATES.find((state) => state === text)),
      "S",
      `One of ${STATES.join(", ")}`
    ),
    stage: textFlag("stage", "S", "The stage that it is at, or at which it stopped"),
    reason: textFlag("reason", "R", "Why it stopped or is retrying, such as corrupt"),
    stuckFor: optional(
      parsed("stuck-for", "a time such as 30s, 20m, 2h or 7d", milliseconds),
      "20m",
      "A stage has been due, running or retrying for this long"
    ),
    tenant: textFlag("tenant", "T", "Only this tenant's"),
    limit: optional(
      parsed("limit", "a whole number above 0", (text) => (/^0*[1-9]\d*$/.test(text) ? Number(text) : undefined)),
      "N",
      `At most this many; by default ${Search.DEFAULT_LIMIT} on a terminal, and otherwise all`
    )
  },
  (filter) => Effect.catchTag(Installation.read(printMatches(filter)), "NoInstallation", emptyListing)
).pipe(Command.withDescription("Search documents, newest first"))

export const events: AnyCommand = Command.make("events", {}, () =>
  Effect.gen(function* () {
    const [docflow, output] = yield* Effect.all([Docflow.Docflow, Output.Output])
    yield* Stream.runForEachWhile(docflow.events, (event) =>
      Effect.map(output.result(event, Views.event(event)), output.hasReader)
    )
  }).pipe(Installation.read, Effect.catchTag("NoInstallation", emptyListing))
).pipe(Command.withDescription("Show the notifications that were logged for want of a webhook"))
