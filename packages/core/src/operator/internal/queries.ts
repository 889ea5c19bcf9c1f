/** The operator's reads. */
import * as Effect from "effect/Effect"
import type * as Blobs from "../../documents/Blobs.js"
import * as Document from "../../documents/Document.js"
import { checkTenant, quoted } from "../../documents/internal/names.js"
import * as Rebuilds from "../../documents/internal/rebuilds.js"
import { DOCUMENT } from "../../documents/internal/stored.js"
import { lengthOf } from "../../documents/internal/time.js"
import {
  Engine,
  InvalidInput,
  type Model,
  NotFound,
  type Reader,
  RetryPolicy,
  type Store,
  Text
} from "../../engine/index.js"
import type { Client } from "../Docflow.js"
import * as History from "../History.js"
import * as Search from "../Search.js"
import { checkPage } from "./paging.js"

export type Current = Rebuilds.View & { readonly subject: Model.StoredRecord }

export interface Queries extends Pick<Client, "status" | "history" | "attempts" | "list"> {
  /** A document's current run, by the document's id or key. */
  readonly current: (document: string) => Effect.Effect<Current, NotFound | Store.StoreError>
  /** The status of a document whose run has just been read. It is read again only if that is no longer its run. */
  readonly statusFrom: (
    document: string,
    view: Reader.RunView
  ) => Effect.Effect<Document.Document, NotFound | Store.StoreError>
}

/** False for text that no id or key can be, and that a store might refuse to look for. */
export const isName = (name: string): boolean => typeof name === "string" && Text.isClean(name, 512)

export const makeCurrent = (reader: Reader.Service, tenant: string | undefined): Queries["current"] => {
  const byId = (id: string): Effect.Effect<Reader.RunView | undefined, Store.StoreError> =>
    Effect.map(reader.runs({ subject: { kind: DOCUMENT, ids: [id], current: true }, tenant }), ([view]) => view)
  const byKey = (key: string): Effect.Effect<Reader.RunView | undefined, Store.StoreError> =>
    Effect.flatMap(reader.records({ kind: DOCUMENT, key: { key, tenant } }), ([record]) =>
      record ? byId(record.id) : Effect.succeed(undefined)
    )
  return Effect.fnUntraced(function* (name) {
    const found = isName(name) ? ((yield* byId(name)) ?? (yield* byKey(name))) : undefined
    const [view] = yield* Rebuilds.attach(reader, found ? [found] : [])
    if (view?.subject) return { ...view, subject: view.subject }
    return yield* new NotFound({
      message: `No document has the id or key ${quoted(name)}.`
    })
  })
}

export const checkFilter = Effect.fnUntraced(function* (filter: Search.Filter): Effect.fn.Return<number, InvalidInput> {
  for (const field of ["name", "stage", "reason"] as const) {
    yield* Engine.checkText(field, filter[field], 200)
  }
  const { state, stuckFor = 0, tenant } = filter
  yield* checkTenant(tenant)
  if (state !== undefined && !Document.State.literals.includes(state)) {
    return yield* new InvalidInput({ message: `A document's state is one of ${Document.State.literals.join(", ")}.` })
  }
  if (!(lengthOf(stuckFor) <= RetryPolicy.MAX_DELAY_MS)) {
    return yield* new InvalidInput({ message: 'stuckFor is a duration of up to ten years, such as "20 minutes".' })
  }
  return yield* checkPage(filter)
})

/** With a tenant, they find only its documents. */
export const makeQueries = (reader: Reader.Service, blobs: Blobs.Service, tenant: string | undefined): Queries => {
  const current = makeCurrent(reader, tenant)
  const documentOf = (view: Rebuilds.View): Document.Document => Document.fromRun(view, blobs.pathOf)
  const status: Queries["status"] = (document) => Effect.map(current(document), documentOf)
  const timeline = (runs: ReadonlyArray<Model.Run>): Effect.Effect<Array<History.Entry>, Store.StoreError> =>
    Effect.map(reader.ledger(runs.map(({ id }) => id)), (rows) => History.fromLedger(runs, rows))

  return {
    current,
    status,
    statusFrom: (document, view) =>
      view.subject?.run === view.run.id
        ? Effect.map(Rebuilds.attach(reader, [view]), ([attached = view]) => documentOf(attached))
        : status(document),
    history: Effect.fnUntraced(function* (document) {
      const { subject } = yield* current(document)
      const views = yield* reader.runs({ subject: { kind: DOCUMENT, ids: [subject.id] } })
      return yield* timeline(views.map(({ run }) => run))
    }),
    attempts: Effect.fnUntraced(function* (document, { stage } = {}) {
      const { rebuilds = [], run } = yield* current(document)
      const runs = [run, ...rebuilds.map((rebuild) => rebuild.run)]
      const names = [...new Set(runs.flatMap(({ stages }) => stages.map(({ name }) => name)))]
      if (stage !== undefined && !names.includes(stage)) {
        return yield* new InvalidInput({
          message: `There is no stage ${JSON.stringify(stage)}. Use: ${names.join(", ")}.`
        })
      }
      const attempts = (yield* timeline(runs)).filter((entry) => entry.event === "attempt")
      return attempts.filter((attempt) => attempt.stage === (stage ?? attempt.stage))
    }),
    list: Effect.fnUntraced(function* (given = {}) {
      const filter = { ...given, tenant: tenant ?? given.tenant }
      const limit = yield* checkFilter(filter)
      const views = yield* reader.runs({ ...Search.toRunFilter(filter), limit: limit + 1 })
      const documents = (yield* Rebuilds.attach(reader, views.slice(0, limit))).map(documentOf)
      return { documents, next: views.length > limit ? documents.at(-1)?.run : undefined }
    })
  }
}
