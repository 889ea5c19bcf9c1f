/** Shows how documents have ended. */
import * as Command from "@effect/cli/Command"
import type { EventLog, Events } from "docflow"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { EXIT, exitWith } from "../errors.js"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import { pairs } from "../terminal/text.js"
import { type AnyCommand, clientFor, type Failure, optional, parsed, switchFlag, tenantFilter } from "./definition.js"
import { emptyListing } from "./listing.js"

type Event = (EventLog.Event & { readonly position?: undefined }) | Events.Event

const lineOf = ({ data, key, position, timestamp, type }: Event): string => {
  const { document, filename, inputVersion, reason, ref, tenant } = data
  const about = { document, input_version: inputVersion, reason, filename, tenant, ref }
  return pairs({ position, at: timestamp, type, ...about, key })
}

const cursorOf = (text: string): number | "latest" | undefined =>
  text === "latest" ? text : /^\d+$/.test(text) ? Number(text) : undefined

export const events: AnyCommand = Command.make(
  "events",
  {
    all: switchFlag("all", "Every completion, rejection, failure and cancellation, notified or not, with its position"),
    after: optional(
      parsed("after", "a position, or latest", cursorOf),
      "N",
      'Like --all, after this position or "latest"'
    ),
    follow: switchFlag("follow", "Like --all, and wait for more"),
    tenant: tenantFilter
  },
  ({ after, all, follow, tenant }) => {
    const printing = Effect.gen(function* () {
      const [docflow, output] = yield* Effect.all([clientFor(tenant), Output.Output])
      const cursor = after === "latest" ? yield* docflow.lastEvent : after
      const stream: Stream.Stream<Event, Failure> =
        all || follow || cursor !== undefined ? docflow.events({ after: cursor, follow }) : docflow.eventLog
      yield* Stream.runForEachWhile(stream, (event) =>
        Effect.map(output.result(event, lineOf(event)), output.hasReader)
      )
    })
    // A follower may be started before the first submit, and is meant to end by a signal.
    return follow
      ? printing.pipe(
          Effect.onInterrupt(() => exitWith(EXIT.done)),
          Installation.open,
          Installation.withoutWebhook
        )
      : printing.pipe(Installation.read, Effect.catchTag("NoInstallation", emptyListing))
  }
).pipe(Command.withDescription("Show the notifications that were logged for want of a webhook, or follow every event"))
