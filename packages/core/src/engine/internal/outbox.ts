/** Reads the ends of runs from a cursor. */
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type { Service } from "../Engine.js"
import { InvalidInput } from "../Errors.js"
import type * as Reader from "../Reader.js"
import type * as Store from "../Store.js"
import { makeSignal } from "./signal.js"
import { POLL_MS, unlessDown } from "./watcher.js"

const PAGE = 1000

interface Page {
  readonly events: ReadonlyArray<Reader.OutboxEvent>
  readonly cursor: number
  readonly more: boolean
}

export const makeOutbox = (store: Store.Service, reader: Reader.Service): Pick<Service, "events" | "lastEvent"> => {
  // Publishing takes a lock that every reader needs, so it must not last as long as a caller's transaction.
  const publish = Effect.flatMap(store.inTransaction, (inside) =>
    inside ? Effect.dieMessage("Events cannot be read inside a transaction") : store.publish(PAGE)
  )
  const pageAfter = Effect.fnUntraced(function* (
    filter: Omit<Reader.OutboxFilter, "upTo">
  ): Effect.fn.Return<Page, Store.StoreError> {
    const { more, position } = yield* publish
    const upTo = Math.min(position, filter.after + PAGE)
    const events = upTo > filter.after ? yield* reader.outbox({ ...filter, upTo }) : []
    return { events, cursor: Math.max(upTo, filter.after), more: more || upTo < position }
  })

  return {
    lastEvent: Effect.map(Effect.repeat(publish, { while: ({ more }) => more }), ({ position }) => position),
    events: ({ after = 0, follow = false, tenant, workflows } = {}) =>
      Stream.unwrapScoped(
        Effect.gen(function* () {
          if (!Number.isSafeInteger(after) || after < 0) {
            return yield* new InvalidInput({ message: "A cursor is the position of an event, or 0 for the first." })
          }
          const ended = makeSignal()
          if (follow) yield* store.subscribe((hint) => hint === "ended" && ended.raise())
          return Stream.paginateChunkEffect({ cursor: after, more: true }, (last) => {
            const read = pageAfter({ after: last.cursor, tenant, workflows })
            const next = follow ? unlessDown(last.more ? read : Effect.zipRight(ended.nextWithin(POLL_MS), read)) : read
            return Effect.map(next, (page: Page | undefined) => [
              Chunk.unsafeFromArray(page?.events ?? []),
              follow || page?.more ? Option.some(page ?? last) : Option.none()
            ])
          })
        })
      )
  }
}
