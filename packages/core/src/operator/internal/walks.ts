/** Walks what may be too large to read at once. What a page holds may be changed or removed before the next is read. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type { Model, Reader, Store } from "../../engine/index.js"

export const PAGE = 200

export type Pages<A> = Stream.Stream<ReadonlyArray<A>, Store.StoreError>

export const pagesOf = <A>(
  read: (cursor: string | undefined) => Effect.Effect<ReadonlyArray<A>, Store.StoreError>,
  idOf: (item: A) => string
): Pages<A> =>
  Stream.paginateEffect(undefined as string | undefined, (cursor) =>
    Effect.map(read(cursor), (page) => [page, Option.map(Option.fromNullable(page[PAGE - 1]), idOf)])
  )

export const recordPages = (reader: Reader.Service, filter: Reader.RecordFilter): Pages<Model.StoredRecord> =>
  pagesOf(
    (after) => reader.records({ ...filter, after, limit: PAGE }),
    ({ id }) => id
  )

export const runPages = (reader: Reader.Service, filter: Reader.RunFilter): Pages<Reader.RunView> =>
  pagesOf(
    (before) => reader.runs({ ...filter, before, limit: PAGE }),
    ({ run }) => run.id
  )
