/**
 * How changes travel: as one text of columns, which Postgres splits several times faster than it parses rows of JSON.
 * Each list feeds a statement, and `n` is the index of the change that a row belongs to. An empty value is null.
 * Nothing is escaped. If a text has one of these characters, every separator is followed by a `salt` that no text has.
 */
export const BETWEEN_COLUMNS = "\x1e"
export const BETWEEN_VALUES = "\x1f"

const STATE = {
  n: "int",
  id: "text",
  revision: "int",
  state: "text",
  reason: "text",
  stages: "json",
  prune: "float8",
  cause: "text",
  marks: "jsonb",
  ledger: "text",
  results: "boolean"
} as const
const RECORD = { n: "int", kind: "text", id: "text", run: "text", label: "text", body: "json" } as const

export const LISTS = {
  guards: { ns: "int[]", kind: "text", id: "text", revision: "int" },
  records: { ...RECORD, tenant: "text", key: "text" },
  rewrites: { ...RECORD, revision: "int", remove: "boolean" },
  inserts: {
    ...STATE,
    workflow: "text",
    plan: "text",
    tenant: "text",
    kind: "text",
    subject: "text",
    options: "json",
    input: "json"
  },
  updates: { ...STATE, expected: "int", dismissed: "boolean" },
  settlements: { n: "int", job: "bigint", attempt: "int", again: "boolean" },
  requeues: {
    n: "int",
    job: "bigint",
    delayMs: "float8",
    failures: "int",
    losses: "int",
    snoozedMs: "bigint",
    alone: "boolean",
    parked: "boolean"
  },
  stops: { n: "int", run: "text" },
  hurries: { n: "int", run: "text", stage: "text" },
  jobs: {
    n: "int",
    run: "text",
    stage: "text",
    kind: "text",
    queue: "text",
    attempt: "int",
    tenant: "text",
    priority: "smallint",
    item: "int",
    value: "json",
    delayMs: "float8",
    atMs: "float8",
    fits: "boolean"
  },
  results: { n: "int", run: "text", stage: "text", item: "int", attempt: "int", output: "json" },
  ledger: { n: "int", step: "int", run: "text", entries: "json", position: "bigint" },
  holds: { n: "int", queue: "text", tenant: "text", forMs: "float8" },
  lifts: { n: "int", queue: "text" }
} as const

export type List = keyof typeof LISTS
export type Column<L extends List> = keyof (typeof LISTS)[L] & string

/** In the order in which they are sent. */
export const COLUMNS: ReadonlyArray<{ readonly list: string; readonly name: string; readonly type: string }> =
  Object.entries(LISTS).flatMap(([list, columns]) =>
    Object.entries(columns).map(([name, type]) => ({ list, name, type }))
  )

const literal = (separator: string): string => `E'\\x${separator.charCodeAt(0).toString(16)}'`

/** These declare `parts` and `comma`, which the expressions below read, from the texts `lists` and `salt`. */
export const PARTS = `
  parts text[] := string_to_array(lists, ${literal(BETWEEN_COLUMNS)} || salt);
  comma text := ${literal(BETWEEN_VALUES)} || salt;`

/** A list's first column is never null. */
export const has = (list: List): string => `parts[${COLUMNS.findIndex((column) => column.list === list) + 1}] <> ''`

/** A subquery with these columns of a list, or all. `place` names an array that has one element for each row. */
export const rows = <L extends List>(
  list: L,
  ...only: ReadonlyArray<Column<L> | { readonly place: string }>
): string => {
  const selected = COLUMNS.flatMap((column, index) => {
    if (column.list !== list || (only.length > 0 && !only.some((name) => name === column.name))) return []
    const value = `unnest(string_to_array(parts[${index + 1}], comma, ''))`
    return `${column.type === "text" ? `${value} collate "C"` : `${value}::${column.type}`} as "${column.name}"`
  })
  const places = only.flatMap((each) => (typeof each === "string" ? [] : `unnest(${each.place}) as place`))
  return `(select ${[...selected, ...places].join(", ")})`
}
