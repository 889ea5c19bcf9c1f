import { Socket } from "node:net"
import { describe, expect } from "@effect/vitest"
import { Job } from "docflow"
import { Embedded, PgStore } from "docflow/store-pg"
import { Effect, Fiber, Schema } from "effect"
import { afterAll } from "vitest"
import { type SqlDatabase, sqlDatabase, use } from "../../../../test/support/backends.js"
import { makeEngines } from "../../../../test/support/jobs.js"
import { hasPooler, hasPostgres } from "../../../../test/support/postgres.js"
import { scenarios } from "../../../../test/support/scenario.js"
import { until } from "../../../../test/support/time.js"
import * as Move from "../../src/internal/move/move.js"
import { begin } from "../../src/internal/move/session.js"
import { makeDirectory, start } from "./support.js"

const echo = Job.make("echo", { args: Schema.Unknown, output: Schema.Unknown, run: Effect.succeed })
const ODD = { z: "\0 \ud800 \"(,)\" \\ '{NULL}' 日本", a: [0.1, 1e300, null, ""] }

/** Every row and sequence, as text. */
const contentsOf = Effect.fnUntraced(function* ({ options }: SqlDatabase) {
  const { schema } = options
  const session = yield* begin(options)
  const texts = (sql: string) =>
    Effect.map(session.rows(Schema.Struct({ text: Schema.String }), sql), (rows) => rows.map(({ text }) => text).sort())
  yield* session.run("set local timezone = 'UTC'")
  const tables = yield* texts(`select tablename as text from pg_tables
    where schemaname = '${schema}' and tablename not in ('migrations', 'moved')`)
  const sequences = `select concat(sequencename, last_value) from pg_sequences where schemaname = '${schema}'`
  const rows = tables.map((table) => `select '${table}' || t::text as text from ${schema}.${table} t`)
  return yield* texts([...rows, sequences].join(" union all "))
}, Effect.scoped)

const refusalOf = ({ options }: Pick<SqlDatabase, "options">) =>
  Effect.match(Effect.scoped(PgStore.make(options)), { onFailure: ({ reason }) => reason, onSuccess: () => undefined })

/** `intercept` sees what is about to be sent, and sends it by calling `send`. */
const watched = ({ socket = () => new Socket(), url }: SqlDatabase["options"], intercept) => ({
  url,
  socket: () => {
    const own = socket()
    // Connecting replaces a socket's own `write`.
    return own.once("connect", () => {
      const write = own.write.bind(own)
      own.write = (...args) => intercept(String(args[0]), () => write(...args), own) ?? true
    })
  }
})

describe.skipIf(!hasPostgres)("a move to a server", () => {
  const { directory, remove } = makeDirectory()
  afterAll(remove)
  const [server, otherServer] = [use.postgres(), hasPooler ? use.pooled() : use.postgres()]

  /** An embedded schema with a job in it, and the same name on each server. */
  const setUp = Effect.gen(function* () {
    const source = sqlDatabase(yield* Effect.promise(() => start(directory)))
    const { schema } = source.options
    const [target, other] = (yield* Effect.all([server, otherServer])).map(({ options }) =>
      sqlDatabase(options, schema)
    )
    const engines = yield* makeEngines(source)
    const first = yield* engines.start(echo, ODD)
    const moveTo = ({ options }: SqlDatabase) => Embedded.move(directory, options)
    const moveWatched = (intercept) =>
      Move.run({
        s: `"${schema}"`,
        directory,
        from: watched(source.options, intercept),
        to: watched(target.options, intercept)
      })
    return { engines, first, moveTo, moveWatched, other, source, target }
  })
  const test = scenarios(setUp).live

  test("keeps every row and sequence, and the server finishes the work", function* (given) {
    const { engines, first, moveTo, source, target } = given
    yield* engines.work([echo])
    yield* engines.engine.wait(first)
    yield* engines.stopAll
    const waiting = yield* engines.engine.startMany(echo, Array(600).fill({ input: ODD }))
    yield* engines.store.nextNumber
    yield* PgStore.migrate(target.options)
    // Under a publication, only a table with a key can be updated.
    yield* target.query("create publication everything for all tables")
    yield* Effect.addFinalizer(() => target.query("drop publication everything"))

    expect((yield* moveTo(target)).rows).toBeGreaterThan(1200)
    expect(yield* contentsOf(target)).toEqual(yield* contentsOf(source))
    const moved = yield* makeEngines(target)
    yield* moved.work([echo])
    for (const run of [first, waiting[599].run, yield* moved.start(echo, ODD)]) {
      expect(JSON.stringify(yield* moved.engine.result(echo, run))).toBe(JSON.stringify(ODD))
    }
  })

  test("closes the embedded database to old and new processes, and to a second move", function* (given) {
    const { engines, moveTo, other, source, target } = given
    yield* moveTo(target)
    const where = new URL(target.options.url)
    const message = expect.stringContaining(`has moved to ${where.host}${where.pathname}.`)
    expect(yield* Effect.flip(engines.start(echo))).toMatchObject({ reason: "refused", message })
    for (const opening of [source.connect, PgStore.migrate(source.options)]) {
      expect(yield* Effect.flip(opening)).toMatchObject({ reason: "moved", message })
    }
    expect((yield* Effect.flip(moveTo(other))).reason).toBe("moved_elsewhere")

    const moved = yield* makeEngines(target)
    yield* moved.start(echo)
    expect(yield* moveTo(target)).toEqual({ rows: 0 })
    expect(yield* moved.ids()).toHaveLength(2)
  })

  test("refuses a server that holds data, and changes neither side", function* ({ engines, moveTo, source, target }) {
    yield* (yield* makeEngines(target)).start(echo)
    const both = Effect.all([contentsOf(source), contentsOf(target)])
    const before = yield* both
    expect((yield* Effect.flip(moveTo(target))).reason).toBe("target_not_empty")
    expect(yield* both).toEqual(before)
    yield* engines.start(echo)
  })

  test("takes along each start that was accepted while it ran", function* ({ engines, first, moveTo, target }) {
    const accepted = [first]
    const starting = Effect.forever(Effect.map(engines.start(echo), (run) => accepted.push(run)))
    const fiber = yield* Effect.fork(Effect.flip(starting))
    yield* until(Effect.sync(() => accepted.length > 1))
    yield* Effect.all([moveTo(target), moveTo(target)], { concurrency: 2 })
    expect((yield* Fiber.join(fiber)).message).toContain("has moved")
    expect(yield* (yield* makeEngines(target)).ids()).toEqual(accepted.sort())
  })

  // Nothing but a commit changes either side, so these are all the ways in which it can be killed.
  for (const [nth, isSent, usable] of [
    [1, false, "source"],
    [1, true, "source"],
    [2, false, "source"],
    [2, true, "neither"],
    [3, false, "neither"],
    [3, true, "target"]
  ] as const) {
    test(`killed ${isSent ? "after" : "before"} commit ${nth} leaves ${usable} in use, and can be repeated`, function* (given) {
      const { engines, first, moveTo, moveWatched, source, target } = given
      let commits = 0
      const killed = moveWatched((text, send, socket) => {
        if (!text.endsWith("commit\0") || ++commits < nth) return send()
        if (!isSent) return void socket.destroy()
        socket.removeAllListeners("data").once("data", () => socket.destroy())
        return send()
      })
      expect((yield* Effect.flip(killed))._tag).toBe("StoreError")

      const isCopied = nth > 1 || isSent
      expect(yield* refusalOf(source)).toBe(usable === "source" ? undefined : "moved")
      expect(yield* refusalOf(target)).toBe(isCopied && usable !== "target" ? "moved" : undefined)
      const later = usable === "source" ? [yield* engines.start(echo)] : []
      yield* moveTo(target)
      expect(yield* (yield* makeEngines(target)).ids()).toEqual([first, ...later].sort())
    })
  }

  test("never opens a copy that an earlier attempt abandoned", function* ({ moveTo, moveWatched, other, target }) {
    let commits = 0
    yield* Effect.flip(
      moveWatched((text, send, socket) =>
        text.endsWith("commit\0") && ++commits === 2 ? void socket.destroy() : send()
      )
    )
    yield* moveTo(other)
    expect((yield* Effect.flip(moveTo(target))).reason).toBe("moved_elsewhere")
    expect([yield* refusalOf(target), yield* refusalOf(other)]).toEqual(["moved", undefined])
  })
})
