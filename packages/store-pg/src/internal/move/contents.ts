/** What a schema holds, learnt from the catalogue so that no migration has to be taught to the move. */
import type { Store } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Session } from "./session.js"

type Call<A> = Effect.Effect<A, Store.StoreError>

const PAGE_ROWS = 250

/** Both are quoted for SQL. Generated columns are left out. */
const Table = Schema.Struct({ name: Schema.String, columns: Schema.String })
export type Table = typeof Table.Type

export const Text = Schema.Struct({ text: Schema.String })

export const hasTable = (session: Session, s: string, name: string): Call<boolean> =>
  Effect.map(
    session.rows(Schema.Struct({}), "select from pg_tables where schemaname = $1 and tablename = $2", [
      s.slice(1, -1),
      name
    ]),
    ({ length }) => length > 0
  )

/** All but those that describe the schema itself. */
export const tablesOf = (session: Session, s: string): Call<ReadonlyArray<Table>> =>
  session.rows(
    Table,
    `select quote_ident(relname) as name, string_agg(quote_ident(attname), ', ' order by attnum) as columns
     from pg_class c join pg_attribute on attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = ''
     where relnamespace = to_regnamespace($1) and relkind = 'r' and relname not in ('migrations', 'moved')
     group by relname order by relname`,
    [s]
  )

/** A statement for each sequence that has been used, which sets it to where it is now. */
export const sequencesOf = (session: Session, s: string): Call<ReadonlyArray<string>> =>
  Effect.map(
    session.rows(
      Text,
      `select format('select setval(%L, %s);', format('%I.%I', schemaname, sequencename), last_value) as text
       from pg_sequences where schemaname = $1 and last_value is not null order by sequencename`,
      [s.slice(1, -1)]
    ),
    (rows) => rows.map(({ text }) => text)
  )

/** Rows travel as Postgres's own text for them, which keeps every value exactly: JSON would not keep a `json` column. */
export const selectRows = (s: string, { name }: Table): string => `select row(t.*)::text as text from ${s}.${name} t`

/** `rows` is SQL for an array of what `selectRows` gives. */
export const insertRows = (s: string, { columns, name }: Table, rows: string): string =>
  `insert into ${s}.${name} (${columns}) overriding system value select ${columns} from unnest(${rows}::${s}.${name}[])`

/** Gives the number of rows. */
export const copyTable = Effect.fnUntraced(function* (
  from: Session,
  to: Session,
  s: string,
  table: Table
): Effect.fn.Return<number, Store.StoreError> {
  yield* from.run(`declare moving no scroll cursor for ${selectRows(s, table)}`)
  let copied = 0
  while (true) {
    const page = yield* from.rows(Text, `fetch ${PAGE_ROWS} from moving`)
    if (page.length === 0) return yield* Effect.as(from.run("close moving"), copied)
    yield* to.run(insertRows(s, table, "$1"), [page.map(({ text }) => text)])
    copied += page.length
  }
})

/** The number of rows in each table, as one text to compare. It stops counting at a page, so that it is always quick. */
export const sizesOf = Effect.fnUntraced(function* (
  session: Session,
  s: string,
  tables: ReadonlyArray<Table>
): Effect.fn.Return<string | undefined, Store.StoreError> {
  const counts = tables.map(({ name }) => `(select count(*) from (select from ${s}.${name} limit ${PAGE_ROWS}) page)`)
  const [sizes] = yield* session.rows(Text, `select array[${counts}]::text as text`)
  return sizes?.text
})
