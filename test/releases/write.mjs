// npm run release:dump. Writes this version's installation into a folder beside this file, for releases.test.ts.
import { spawnSync } from "node:child_process"
import * as fs from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Embedded } from "docflow/store-pg"
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import * as Schema from "effect/Schema"
import pg from "pg"
import { insertRows, selectRows, sequencesOf, Text, tablesOf } from "../../dist/store-pg/src/internal/move/contents.js"
import { begin } from "../../dist/store-pg/src/internal/move/session.js"
import { migrations } from "../../dist/store-pg/src/migrations/index.js"
import { clockAt, DATA_FORMAT, open, readEverything } from "./application.mjs"
import { populate } from "./populate.mjs"

/** Between the slots of the built-in schedules, and before those of the application's. */
const START = "2027-01-01T00:20:00.000Z"
const S = '"docflow"'

const { version } = JSON.parse(fs.readFileSync(new URL("../../package.json", import.meta.url)))
if (spawnSync("git", ["rev-parse", "--verify", `refs/tags/v${version}`]).status === 0) {
  throw new Error(`${version} has been released, so its folder must not change. Raise the version first.`)
}
const target = new URL(`${version}/`, import.meta.url)
const write = (name, text) => fs.writeFileSync(new URL(name, target), text)
const writeJson = (name, value) => write(name, `${JSON.stringify(value, null, 1)}\n`)

/** Plain statements, to run after the migrations' own. */
const dumpRows = Effect.fnUntraced(function* (session) {
  const applied = migrations.map(({ incompatible }, index) => `(${index + 1}, ${incompatible}, '${START}')`)
  const statements = [
    `create table ${S}.migrations (
  version integer primary key, incompatible boolean not null, applied_at timestamptz not null default now());`,
    `insert into ${S}.migrations values ${applied.join(", ")};`
  ]
  for (const table of yield* tablesOf(session, S)) {
    const rows = (yield* session.rows(Text, selectRows(S, table))).map(({ text }) => `\n${pg.escapeLiteral(text)}`)
    if (rows.length === 0) throw new Error(`The table ${table.name} is empty. Have populate.mjs fill it.`)
    statements.push(`truncate ${S}.${table.name};`, `${insertRows(S, table, `array[${rows}\n]`)};`)
  }
  return `${[...statements, ...(yield* sequencesOf(session, S))].join("\n")}\n`
})

/** Each byte is one character. As files, git could change their line ends. */
const dumpBlobs = (folder) =>
  Object.fromEntries(
    fs
      .readdirSync(folder, { recursive: true })
      .sort()
      .filter((name) => fs.statSync(join(folder, name)).isFile())
      .map((name) => [name.replaceAll("\\", "/"), fs.readFileSync(join(folder, name), "latin1")])
  )

const program = Effect.gen(function* () {
  const home = fs.mkdtempSync(join(tmpdir(), "docflow-release-"))
  const directory = join(home, "database")
  const database = yield* Effect.acquireRelease(Embedded.connection(directory), () =>
    Effect.map(Effect.orDie(Embedded.stop(directory)), () => fs.rmSync(home, { recursive: true }))
  )
  const place = { database, folder: join(home, "blobs") }
  const clock = clockAt(START, { ticks: true })
  const known = yield* Effect.withClock(Effect.flatMap(open({ ...place, clock, troubled: true }), populate), clock)
  const facts = { time: new Date(clock.unsafeCurrentTimeMillis()).toISOString(), ...known }
  const read = yield* readEverything(place, facts)

  // The worker is still at its jobs, so what is dumped is what a crash would leave.
  const session = yield* begin(database)
  const [embedded] = yield* session.rows(Schema.Unknown, DATA_FORMAT)
  const rows = yield* dumpRows(session)
  fs.rmSync(target, { recursive: true, force: true })
  fs.mkdirSync(target)
  for (const [index, { sql }] of migrations.entries()) write(`migration-${index + 1}.sql`, sql(S))
  write("rows.sql", rows)
  writeJson("blobs.json", dumpBlobs(place.folder))
  writeJson("read.json", read)
  writeJson("facts.json", { ...facts, migrations: migrations.length, embedded })
})

await Effect.runPromise(Logger.withMinimumLogLevel(Effect.scoped(program), LogLevel.Warning))
console.log(`Wrote test/releases/${version}.`)
