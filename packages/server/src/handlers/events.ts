import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import * as Response from "@effect/platform/HttpServerResponse"
import { type Docflow, type Events, Search } from "docflow"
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

const cursorOf = (after: number | "latest" | undefined, latest: number): number =>
  after === "latest" ? latest : (after ?? 0)

const frameOf = (event: Events.Event): string =>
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
  const frames = Stream.catchAll(Stream.map(docflow.events({ after, follow: true }), frameOf), lastWords)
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
              const { limit = Search.DEFAULT_LIMIT } = urlParams
              const latest = yield* docflow.lastEvent
              const after = cursorOf(urlParams.after, latest)
              const events = [...(yield* Stream.runCollect(Stream.take(docflow.events({ after }), limit)))]
              const last = events.at(-1)?.position ?? after
              // Or else each poll of a quiet tenant would go through all the others' events again.
              return { events, next: events.length < limit ? Math.max(last, latest) : last }
            }),
            urlParams
          )
        )
        .handle("stream", ({ headers, urlParams }) =>
          call(
            (docflow) =>
              // Asked in any case, so that a refusal comes as a status and not within the stream.
              Effect.map(docflow.lastEvent, (latest) =>
                follow(docflow, cursorOf(headers["last-event-id"] ?? urlParams.after, latest), Deferred.await(closing))
              ),
            urlParams
          )
        )
  )
)
