import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import * as Response from "@effect/platform/HttpServerResponse"
import { type Docflow, type Outbox, Search } from "docflow"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Stream from "effect/Stream"
import { Api } from "../api/Api.js"
import { EVENT_STREAM } from "../api/events.js"
import { asProblem, type Failure } from "../internal/problems.js"
import { call } from "./calling.js"

/** Keeps proxies, and the server's own limit on slow readers, from ending a quiet stream. */
const heartbeats = Stream.as(Stream.fromSchedule(Schedule.spaced("15 seconds")), ":\n\n")

/** Asks the service in any case, so that a refusal comes as a status and not within a stream. */
const cursorOf = (docflow: Docflow.Operator, after: number | "latest" = 0): Effect.Effect<number, Failure> =>
  Effect.map(docflow.lastEvent, (latest) => (after === "latest" ? latest : after))

const frameOf = (event: Outbox.Event): string =>
  `id: ${event.position}\nevent: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`

const lastWords = (failure: Failure): Stream.Stream<string> =>
  Effect.map(
    Effect.flip(asProblem(Effect.fail(failure))),
    (found) => `event: problem\ndata: ${JSON.stringify(found)}\n\n`
  )

const follow = (
  docflow: Docflow.Operator,
  after: number,
  closing: Effect.Effect<void>
): Response.HttpServerResponse => {
  const frames = Stream.catchAll(Stream.map(docflow.outbox({ after, follow: true }), frameOf), lastWords)
  // The first id lets a client that has seen no event yet resume without a gap.
  const body = Stream.concat(
    Stream.succeed(`id: ${after}\n\n`),
    Stream.merge(frames, heartbeats, { haltStrategy: "left" })
  )
  return Response.stream(Stream.encodeText(Stream.interruptWhen(body, closing)), {
    headers: { "content-type": EVENT_STREAM, "x-accel-buffering": "no" }
  })
}

export const events = HttpApiBuilder.group(Api, "events", (handlers) =>
  Effect.map(
    Effect.acquireRelease(Deferred.make<void>(), (closing) => Deferred.succeed(closing, undefined)),
    (closing) =>
      handlers
        .handle("list", ({ urlParams }) =>
          call(
            Effect.fnUntraced(function* (docflow) {
              const after = yield* cursorOf(docflow, urlParams.after)
              const page = Stream.take(docflow.outbox({ after }), urlParams.limit ?? Search.DEFAULT_LIMIT)
              const events = [...(yield* Stream.runCollect(page))]
              return { events, next: events.at(-1)?.position ?? after }
            }),
            urlParams
          )
        )
        .handle("stream", ({ headers, urlParams }) =>
          call(
            (docflow) =>
              Effect.map(cursorOf(docflow, headers["last-event-id"] ?? urlParams.after), (after) =>
                follow(docflow, after, Deferred.await(closing))
              ),
            urlParams
          )
        )
  )
)
