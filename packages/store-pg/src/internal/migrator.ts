/** Applies numbered migrations, and checks that a schema suits this code. */
import type { Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { migrations } from "../migrations/index.js"
import type { Pool } from "./connections.js"
import { classify } from "./errors.js"

/** The schema is missing, is of a version that this code cannot use, or has been closed by a move. */
export class SchemaError extends Schema.TaggedError<SchemaError>()("SchemaError", {
  reason: Schema.Literal("bad_name", "old_server", "bad_encoding", "not_migrated", "incompatible", "moved"),
  message: Schema.String
}) {}

/** The schema's version before and after. */
export interface Migrated {
  readonly from: number
  readonly to: number
}

const OLDEST_SERVER = 140_000
/** Any other refuses a filename or title with letters that it lacks. SQL_ASCII keeps the bytes as they come. */
const ENCODINGS = ["UTF8", "SQL_ASCII"]
const Server = Schema.Tuple(Schema.Number, Schema.String, Schema.Boolean, Schema.Boolean, Schema.Boolean)
const Applied = Schema.Array(Schema.Tuple(Schema.Number, Schema.Boolean))

export const DEFAULT_SCHEMA = "docflow"

/** Returns the name as it stands in SQL. */
export const quoteSchema = (name: string): Effect.Effect<string, SchemaError> =>
  /^[a-z_][a-z0-9_]{0,62}$/.test(name)
    ? Effect.succeed(`"${name}"`)
    : new SchemaError({
        reason: "bad_name",
        message: `A schema's name is up to 63 lower-case letters, digits and "_", not ${JSON.stringify(name)}.`
      })

interface Found {
  readonly hasSchema: boolean
  readonly version: number
}

/** A newer schema is welcome unless a migration that this code does not know says otherwise. */
const inspect = Effect.fnUntraced(function* (
  { query }: Pool,
  s: string
): Effect.fn.Return<Found, SchemaError | Store.StoreError> {
  // The catalogues are queried directly: a cached lookup could miss what a rival migration has just committed.
  const [json] = yield* query(
    `select json_build_array(
       current_setting('server_version_num')::int, current_setting('server_encoding'),
       exists(select from pg_namespace where nspname = $1),
       exists(select from pg_tables where schemaname = $1 and tablename = 'migrations'),
       exists(select from pg_tables where schemaname = $1 and tablename = 'moved'))::text`,
    [s.slice(1, -1)]
  )
  const [server, encoding, hasSchema, hasTable, hasMoved] = Schema.decodeUnknownSync(Server)(json)
  if (server < OLDEST_SERVER) {
    const message = `docflow needs Postgres 14 or later, and this server is ${Math.floor(server / 10_000)}.`
    return yield* new SchemaError({ reason: "old_server", message })
  }
  if (!ENCODINGS.includes(encoding)) {
    const message = `The database's encoding is ${encoding}, which cannot hold every filename. Use one made with "createdb --encoding UTF8 --template template0".`
    return yield* new SchemaError({ reason: "bad_encoding", message })
  }
  const [refusal] = hasMoved ? yield* query(`select to_json(refusal)::text from ${s}.moved`, []) : []
  if (typeof refusal === "string") return yield* new SchemaError({ reason: "moved", message: refusal })
  const rows = hasTable
    ? yield* query(`select json_build_array(version, incompatible)::text from ${s}.migrations`, [])
    : []
  const applied = Schema.decodeUnknownSync(Applied)(rows)
  const blocker = applied.find(([version, incompatible]) => incompatible && version > migrations.length)
  if (blocker) {
    const message = `Migration ${blocker[0]} of schema ${s} is incompatible with this docflow. Upgrade docflow.`
    return yield* new SchemaError({ reason: "incompatible", message })
  }
  return { hasSchema, version: applied.length }
})

export const check = (pool: Pool, s: string): Effect.Effect<void, SchemaError | Store.StoreError> =>
  Effect.flatMap(inspect(pool, s), ({ version }) =>
    version >= migrations.length
      ? Effect.void
      : new SchemaError({
          reason: "not_migrated",
          message: `The database's schema ${s} is ${version === 0 ? "not set up" : "out of date"}. Run "docflow migrate".`
        })
  )

/**
 * Takes every table before a migration asks for them in an order of its own. It waits only for the first, while it
 * holds nothing, so it can be in no deadlock; the rest it polls for, and if they stay in use it lets go and starts over.
 */
const lockTables = (s: string): string => `do $$
declare
  everything text := (select string_agg(format('%I.%I', schemaname, tablename), ', ') from pg_tables
    where schemaname = '${s.slice(1, -1)}' and tablename <> 'migrations');
begin
  set local lock_timeout = '500ms';
  lock ${s}.workers;
  for try in reverse 200..0 loop
    begin
      execute 'lock ' || everything || ' nowait';
      exit;
    exception when lock_not_available then
      if try = 0 then raise; end if;
      perform pg_sleep(0.001);
    end;
  end loop;
end $$`

/** Two minutes or so, with pauses in which workers renew their leases. */
const WHILE_BUSY = Schedule.intersect(Schedule.jittered(Schedule.spaced(1000)), Schedule.recurs(100))

/** All in one transaction, under a lock: rivals wait and then find nothing to do, and a killed one leaves no trace. */
export const migrate = (pool: Pool, s: string): Effect.Effect<Migrated, SchemaError | Store.StoreError> =>
  Effect.gen(function* () {
    const { sql } = pool
    yield* sql`set transaction isolation level read committed`
    yield* sql`select pg_advisory_xact_lock(hashtextextended(${`docflow migrate ${s}`}, 0))`
    const { hasSchema, version } = yield* inspect(pool, s)
    // "if not exists" would need the right to create schemas even where an administrator has made this one.
    if (!hasSchema) yield* sql.unsafe(`create schema ${s}`)
    if (version === 0) {
      yield* sql.unsafe(`create table ${s}.migrations (
        version integer primary key, incompatible boolean not null, applied_at timestamptz not null default now())`)
    }
    if (version > 0 && version < migrations.length) yield* sql.unsafe(lockTables(s))
    for (const [index, migration] of migrations.entries()) {
      if (index < version) continue
      yield* sql.unsafe(migration.sql(s))
      yield* sql.unsafe(`insert into ${s}.migrations values ($1, $2)`, [index + 1, migration.incompatible])
    }
    return { from: version, to: Math.max(version, migrations.length) }
  }).pipe(
    pool.sql.withTransaction,
    Effect.catchTag("SqlError", (error) => classify(error.cause)),
    Effect.retry({ schedule: WHILE_BUSY, while: ({ reason }) => reason === "busy" })
  )
