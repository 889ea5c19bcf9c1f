/** The paths that claims and searches take only when there is much to pass over. */
import { describe, expect, it } from "@effect/vitest"
import { QueueSettings, Reader, Store } from "docflow"
import { Effect } from "effect"
import { use } from "../../../test/support/backends.js"
import { hasPostgres } from "../../../test/support/postgres.js"
import { check, demand, insert, job, record, runsOf } from "../../store-memory/src/testing/conformance/kit.js"

const times = (length: number, make) => Array.from({ length }, (_, n) => make(n))
const owned = (id: string, tenant?: string, priority?: number) => insert(id, { run: { tenant, options: { priority } } })
const scheduled = (tenant: string, jobs: number) =>
  insert(`later-${tenant}`, { run: { tenant }, jobs: times(jobs, (n) => job(`s${n}`, { due: { delayMs: 1000 } })) })
const upTo = (limit: number) => ({ demands: [demand({ limit })] })

describe.skipIf(!hasPostgres)("on Postgres", () => {
  const fresh = use.postgres()
  const test = (name: string, body) =>
    it.scoped(name, () =>
      Effect.gen(function* () {
        const database = yield* fresh
        const { reader, store } = yield* database.connect
        const { run } = check(name, (kit) => body({ ...kit, query: database.query, schema: database.options.schema }))
        yield* run.pipe(Effect.provideService(Store.Store, store), Effect.provideService(Reader.Reader, reader))
      })
    )

  test("tenants keep their turns among thousands of scheduled jobs", function* ({ worker, write }) {
    const { claim } = yield* worker()
    const due = ["b", "c0500", "c1000", "c1001", "d", "f"]
    yield* write(record("q", { kind: QueueSettings.QUEUE, body: { fair: true } }), {
      runs: [
        ...["a", "d", "e"].map((tenant) => scheduled(tenant, 1200)),
        ...times(1300, (n) => scheduled(`c${String(n).padStart(4, "0")}`, 1)),
        ...due.map((tenant) => owned(tenant, tenant, -1))
      ]
    })
    for (const tenant of due) expect(runsOf(yield* claim(upTo(1)))).toEqual([tenant])
    expect(yield* claim()).toEqual([])
  })

  for (const tenants of [3, 300]) {
    test(`a held tenant leaves ${tenants} others in claim order`, function* ({ worker, write }) {
      const { claim } = yield* worker()
      const others = times(tenants, (n) => owned(`other-${n}`, `t${tenants - n}`))
      yield* write(insert("hold", { jobs: [], holds: [{ queue: "q", tenant: "held", forMs: 1000 }] }), {
        runs: [owned("held", "held", 9), scheduled("t1", 2), ...others, owned("none"), owned("urgent", "t2", 5)]
      })
      expect(runsOf(yield* claim(upTo(3)))).toEqual(["urgent", "other-0", "other-1"])
      expect(runsOf(yield* claim(upTo(1000)))).toEqual([...others.slice(2).map(({ run }) => run.id), "none"])
    })
  }

  test("a document is found by any part of its current name", function* ({ ids, write }) {
    for (const [id, filename] of Object.entries({ a: "Lease 100%.pdf", b: "lease 1000.PDF", c: "ase Lea 100" })) {
      const run = { subject: { kind: "document", id } }
      const document = record(id, { kind: "document", run: id, label: filename.toLowerCase() })
      yield* write(document, insert(id, { run }), insert(`old-${id}`, { run }))
    }
    const named = (text: string, rest = {}) =>
      ids({ subject: { kind: "document", current: true, contains: text }, ...rest })
    const found = yield* Effect.forEach(["ease 1", "100%", "0.p", "%", "ase 100.", "100"], (text) => named(text))
    expect(found).toEqual([["b", "a"], ["a"], ["b"], ["a"], [], ["c", "b", "a"]])
    expect(yield* named("100", { before: "c", limit: 1 })).toEqual(["b"])
  })

  test("a tag that very many runs have still gives the newest", function* ({ ids, query, schema }) {
    yield* query(`
      insert into ${schema}.runs (created_at, updated_at, revision, id, workflow, plan, state, marks, input, stages)
      select now(), now(), 1, n::text, 'flow', 'plan', 'completed', case when n < 31000 then '["tag:red"]'::jsonb end, '0', '[]'
      from generate_series(10000, 31010) n`)
    expect(yield* ids({ tag: "red", limit: 2 })).toEqual(["30999", "30998"])
  })
})
