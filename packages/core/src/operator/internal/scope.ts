/** What an operator's call works with, and whose runs it may see. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { checkTenant, quoted } from "../../documents/internal/names.js"
import { DOCUMENT } from "../../documents/internal/stored.js"
import { type Engine, InvalidInput, type Model, NotFound, type Reader, type Store } from "../../engine/index.js"
import { isName, makeCurrent } from "./queries.js"

export interface Scope {
  readonly engine: Engine.Service
  readonly reader: Reader.Service
  /** With one, no other tenant's runs are found. */
  readonly tenant?: string | undefined
}

/** The scope's own tenant, or else the one that was asked for. */
export const tenantOf = (scope: Scope, asked?: string): Effect.Effect<string | undefined, InvalidInput> => {
  const tenant = scope.tenant ?? asked
  return Effect.as(checkTenant(tenant), tenant)
}

export const isTime = Schema.is(Schema.UndefinedOr(Schema.ValidDateFromSelf))

export const millisOf = (name: string, time: Date | undefined): Effect.Effect<number | undefined, InvalidInput> =>
  isTime(time) ? Effect.succeed(time?.getTime()) : new InvalidInput({ message: `${name} must be a valid Date.` })

export const documentOf = ({ subject }: Model.Run): string | undefined =>
  subject?.kind === DOCUMENT ? subject.id : undefined

export interface Named {
  readonly view: Reader.RunView
  /** If the name was a document's, its runs besides the current one, newest first. */
  readonly others: ReadonlyArray<Reader.RunView>
}

/** Takes a run's id, a document's id or key, or the number of a stage's job that has not ended. */
export const lookUp = Effect.fnUntraced(function* (
  reader: Reader.Service,
  tenant: string | undefined,
  name: string
): Effect.fn.Return<Named, NotFound | Store.StoreError> {
  const [own] = isName(name) ? yield* reader.runs({ ids: [name], tenant }) : []
  if (own) return { view: own, others: [] }
  const view = yield* Effect.catchTag(makeCurrent(reader, tenant)(name), "NotFound", () => Effect.succeed(undefined))
  if (view) {
    const all = yield* reader.runs({ subject: { kind: DOCUMENT, ids: [view.subject.id] } })
    return { view, others: all.filter(({ run }) => run.id !== view.run.id) }
  }
  const [owner] = /^\d{1,15}$/.test(name) ? yield* reader.runs({ job: Number(name), tenant }) : []
  if (owner) return { view: owner, others: [] }
  return yield* new NotFound({ message: `No document or job has the id or key ${quoted(name)}.` })
})
