/** The one-row table that a move leaves on both sides, and the triggers that keep a side from being written. */
import type { Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { hasTable, type Table } from "./contents.js"
import type { Session } from "./session.js"

const Mark = Schema.Struct({
  /** Tells one embedded database from another. */
  source: Schema.String,
  /** Tells one attempt's copy from another's. */
  copy: Schema.String,
  /** Why this side may not be used, unless it may. */
  refusal: Schema.NullOr(Schema.String)
})
export type Mark = typeof Mark.Type

export const read = Effect.fnUntraced(function* (
  session: Session,
  s: string
): Effect.fn.Return<Mark | undefined, Store.StoreError> {
  if (!(yield* hasTable(session, s, "moved"))) return undefined
  return (yield* session.rows(Mark, `select * from ${s}.moved`))[0]
})

/** A process that opens the schema reads the refusal. One that has it open already meets it at its next write. */
export const close = Effect.fnUntraced(function* (
  session: Session,
  s: string,
  tables: ReadonlyArray<Table>,
  { copy, refusal, source }: Mark
): Effect.fn.Return<void, Store.StoreError> {
  const triggers = tables.map(
    ({ name }) =>
      `create trigger moved before insert or update or delete on ${s}.${name} execute function ${s}.moved();`
  )
  yield* session.run(`
    create table ${s}.moved (source text not null, copy text primary key, refusal text);
    create function ${s}.moved() returns trigger language plpgsql as $$
      begin raise '%', (select refusal from ${s}.moved); end $$;
    ${triggers.join("\n")}`)
  yield* session.run(`insert into ${s}.moved values ($1, $2, $3)`, [source, copy, refusal])
})

/** The mark stays, so that a repeat of the move knows its copy. */
export const open = (session: Session, s: string): Effect.Effect<void, Store.StoreError> =>
  session.run(`drop function ${s}.moved cascade; update ${s}.moved set refusal = null`)

export const remove = (session: Session, s: string): Effect.Effect<void, Store.StoreError> =>
  session.run(`drop function ${s}.moved cascade; drop table ${s}.moved`)
