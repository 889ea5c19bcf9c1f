/**
 * Moves a schema out of the embedded database in three commits. After each, at most one side can be used:
 * 1. The server gets a copy, closed.
 * 2. The embedded database is closed, and names that copy. Its transaction began before the copying, and on the
 *    embedded database a transaction runs alone, so nothing was written in between.
 * 3. The copy is opened.
 */
import { randomUUID } from "node:crypto"
import type { Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import pg from "pg"
import { migrations } from "../../migrations/index.js"
import { type Address, clientConfig, makePool } from "../connections.js"
import * as Migrator from "../migrator.js"
import { copyTable, hasTable, sequencesOf, sizesOf, type Table, Text, tablesOf } from "./contents.js"
import * as Mark from "./mark.js"
import { begin, type Session } from "./session.js"

/** A move was refused, and nothing has changed. */
export class MoveError extends Schema.TaggedError<MoveError>()("MoveError", {
  reason: Schema.Literal("nothing_to_move", "target_not_empty", "moved_elsewhere", "newer_schema"),
  message: Schema.String
}) {}

/** What a move gives. */
export interface Moved {
  /** How many rows this call copied: 0 if an earlier call had. */
  readonly rows: number
}

export interface Move {
  /** The schema's quoted name, which is the same on both sides. */
  readonly s: string
  readonly from: Address
  readonly to: Address
  /** The embedded database's, for messages. */
  readonly directory: string
}

type Failure = MoveError | Migrator.SchemaError | Store.StoreError

/** Without its credentials. */
const nameOf = (address: Address): string => {
  const { database, host, port } = new pg.Client(clientConfig(address, 0, () => {}))
  return `${host}:${port}/${database}`
}

const notEmpty = ({ s, to }: Move): MoveError =>
  new MoveError({
    reason: "target_not_empty",
    message: `The schema ${s} at ${nameOf(to)} holds data, or is of another docflow version, so nothing was moved. Move to an empty database.`
  })

/** A side that a rival move has closed meanwhile needs none. */
const migrate = (address: Address, s: string): Effect.Effect<unknown, Failure> =>
  makePool(address, { connections: 1, silenceMs: 0 }).pipe(
    Effect.flatMap((pool) => Migrator.migrate(pool, s)),
    Effect.catchIf(
      ({ reason }) => reason === "moved",
      () => Effect.void
    ),
    Effect.scoped
  )

/** When each migration was applied. The first of these is as good as a name for the database. */
const historyOf = (session: Session, s: string): Effect.Effect<ReadonlyArray<string>, Store.StoreError> =>
  Effect.map(
    session.rows(Text, `select extract(epoch from applied_at)::text as text from ${s}.migrations order by version`),
    (rows) => rows.map(({ text }) => text)
  )

/** Migrations write some rows themselves. A trial of them, undone, shows how many. */
const sizesWhenEmpty = Effect.fnUntraced(function* (source: Session, tables: ReadonlyArray<Table>) {
  const trial = `"trial_${randomUUID().slice(0, 8)}"`
  yield* source.run(`savepoint trial; create schema ${trial}; ${migrations.map(({ sql }) => sql(trial)).join(";")}`)
  return yield* Effect.zipLeft(sizesOf(source, trial, tables), source.run("rollback to trial"))
})

/** Locks the target's tables, and empties them if all that they hold is a migration's rows or an abandoned copy. */
const clear = Effect.fnUntraced(function* (
  move: Move,
  { source, target }: { readonly source: Session; readonly target: Session },
  tables: ReadonlyArray<Table>,
  sourceId: string
): Effect.fn.Return<void, Failure> {
  const { s } = move
  const all = tables.map(({ name }) => `${s}.${name}`)
  const empty = yield* sizesWhenEmpty(source, tables)
  const check = Effect.gen(function* () {
    const mark = yield* Mark.read(target, s)
    const isFree = mark
      ? mark.source === sourceId && mark.refusal !== null
      : (yield* sizesOf(target, s, tables)) === empty
    return isFree ? mark : yield* notEmpty(move)
  })
  // Once before locking too, so that an installation which was named by mistake is not held up.
  if ((yield* historyOf(target, s)).length !== migrations.length) return yield* notEmpty(move)
  yield* check
  yield* target.run(`lock ${all}`)
  if (yield* check) yield* Mark.remove(target, s)
  yield* target.run(`truncate ${all}`)
})

/** The first two commits. */
const copy = Effect.fnUntraced(function* (move: Move, source: Session) {
  const { directory, s, to } = move
  const [sourceId = "", ...later] = yield* historyOf(source, s)
  if (later.length >= migrations.length) {
    const message = `A newer docflow has migrated the embedded database in ${directory}. Move it with that one.`
    return yield* new MoveError({ reason: "newer_schema", message })
  }
  const target = yield* begin(to)
  const tables = yield* tablesOf(source, s)
  yield* clear(move, { source, target }, tables, sourceId)
  const counts = yield* Effect.forEach(tables, (table) => copyTable(source, target, s, table))
  yield* target.run((yield* sequencesOf(source, s)).join(""))
  yield* target.run(`analyze ${tables.map(({ name }) => `${s}.${name}`)}`)

  const ids = { source: sourceId, copy: randomUUID() }
  const arriving = `The move of ${directory} to this database has not finished. Run "docflow move" again.`
  yield* Mark.close(target, s, tables, { ...ids, refusal: arriving })
  yield* target.run("commit")
  const gone = `This embedded database has moved to ${nameOf(to)}. Set DOCFLOW_DATABASE_URL to that server.`
  yield* Mark.close(source, s, tables, { ...ids, refusal: gone })
  yield* source.run("commit")
  return { copy: ids.copy, rows: counts.reduce((sum, count) => sum + count, 0) }
}, Effect.scoped)

const finish = Effect.fnUntraced(function* ({ directory, s, to }: Move, copy: string) {
  const target = yield* begin(to)
  yield* target.run("select pg_advisory_xact_lock(hashtextextended($1, 0))", [`docflow move ${s}`])
  const mark = yield* Mark.read(target, s)
  if (mark?.copy !== copy) {
    const message = `The embedded database in ${directory} has already moved, and not to ${nameOf(to)}. Any other command on it says where.`
    return yield* new MoveError({ reason: "moved_elsewhere", message })
  }
  if (mark.refusal !== null) yield* Mark.open(target, s)
  yield* target.run("commit")
}, Effect.scoped)

const inspect = Effect.fnUntraced(function* (address: Address, s: string) {
  const session = yield* begin(address)
  return { isSetUp: yield* hasTable(session, s, "migrations"), mark: yield* Mark.read(session, s) }
}, Effect.scoped)

/** Brings the source up to date, and gives the target a schema if it has none. One that it has is left as it is. */
const prepare = Effect.fnUntraced(function* ({ directory, from, s, to }: Move) {
  const source = yield* inspect(from, s)
  if (!source.isSetUp) {
    const message = `The embedded database in ${directory} has no schema ${s}.`
    return yield* new MoveError({ reason: "nothing_to_move", message })
  }
  if (source.mark) return
  if (!(yield* inspect(to, s)).isSetUp) yield* migrate(to, s)
  yield* migrate(from, s)
})

export const run = Effect.fnUntraced(function* (move: Move): Effect.fn.Return<Moved, Failure> {
  yield* prepare(move)
  const copied = yield* Effect.scoped(
    Effect.gen(function* () {
      const source = yield* begin(move.from)
      const mark = yield* Mark.read(source, move.s)
      return mark ? { copy: mark.copy, rows: 0 } : yield* copy(move, source)
    })
  )
  yield* finish(move, copied.copy)
  return { rows: copied.rows }
})
