/** Records: revisions, keys and guards. */
import type { Change } from "docflow"
import * as Effect from "effect/Effect"
import { type Case, check, first, insert, record, same } from "./kit.js"

const guarded = (run: string, id: string, revision: number): Change.Change => ({
  guard: { kind: "note", id, revision },
  runs: [insert(run)]
})

export const records: ReadonlyArray<Case> = [
  check("a record is written only at the revision after the stored one", function* ({ reader, store, write }) {
    const fields = { tenant: "acme", key: "k" }
    same(yield* store.commit([record("n", { ...fields, revision: 2 })]), [false])
    yield* write(record("n", { ...fields, run: "r1", body: 1 }))
    for (const revision of [1, 3]) same(yield* store.commit([record("n", { ...fields, revision })]), [false])
    const second = record("n", { ...fields, revision: 2, run: "r2", body: { n: 2 } })
    yield* write(second)
    same(yield* store.commit([second]), [false])
    same(yield* reader.records({ kind: "note" }), [second.record])
  }),

  check("a key is unique within its kind and tenant", function* ({ store, write }) {
    yield* write(record("a", { key: "k" }), record("b", { key: "k", tenant: "acme" }))
    const rivals = [record("c", { key: "k" }), record("d", { key: "k", tenant: "acme" })]
    same(yield* store.commit(rivals), [false, false])
    yield* write(
      record("e", { key: "k", tenant: "other" }),
      record("a", { key: "k", kind: "other" }),
      record("f", { key: "K" }),
      record("g"),
      record("h")
    )
  }),

  check("an insert whose id is taken leaves its key free", function* ({ store, write }) {
    yield* write(record("a", { key: "one" }))
    same(yield* store.commit([record("a", { key: "two" })]), [false])
    yield* write(record("b", { key: "two" }))
  }),

  check("of rivals for a key, in one call or in several, exactly one applies", function* ({ ids, reader, store }) {
    const rival = (id: string): Change.Change => ({ ...record(id, { key: "k", run: id }), runs: [insert(id)] })
    const calls = ["a", "b", "c", "d"].map((id) => store.commit([rival(`${id}1`), rival(`${id}2`)]))
    same((yield* Effect.all(calls, { concurrency: "unbounded" })).flat().filter(Boolean), [true])
    same(yield* ids(), [first(yield* reader.records({ kind: "note" })).run])
  }),

  check("the longest key and tenant fit, in any script", function* ({ reader, write }) {
    const text = (length: number): string =>
      String.fromCharCode(...Array.from({ length }, (_, n) => 0x4e00 + ((n * n * 7919) % 20_000)))
    const key = { key: text(512), tenant: text(128) }
    yield* write(record("n", key))
    same(yield* reader.records({ kind: "note", key }), [record("n", key).record])
  }),

  check("removal needs the next revision, and frees the id and the key", function* ({ reader, store, write }) {
    yield* write(record("a", { key: "k" }))
    same(yield* store.commit([record("a", { key: "k", revision: 3, remove: true })]), [false])
    yield* write(record("a", { key: "k", revision: 2, remove: true }))
    same(yield* reader.records({ kind: "note" }), [])
    yield* write(record("a"), record("b", { key: "k" }))
  }),

  check("a guard needs its record at that revision, or absent for 0", function* ({ ids, store, write }) {
    yield* write(record("n"))
    yield* write(record("n", { revision: 2 }))
    const changes = [0, 1, 2, 3].map((revision) => guarded(`n${revision}`, "n", revision))
    changes.push(guarded("x0", "absent", 0), guarded("x1", "absent", 1), guarded("y1", "n", 1), guarded("y2", "n", 2))
    same(yield* store.commit(changes), [false, false, true, false, true, false, false, true])
    same(yield* ids(), ["y2", "x0", "n2"])
  }),

  check("records are read by kind, id and key, in pages in order of id", function* ({ reader, write }) {
    yield* write(
      record("b", { key: "k" }),
      record("a", { key: "k", tenant: "acme" }),
      record("B"),
      record("_"),
      record("a", { kind: "other", key: "k" })
    )
    const expectations = [
      [{}, ["B", "_", "a", "b"]],
      [{ kind: "absent" }, []],
      [{ id: "a" }, ["a"]],
      [{ id: "absent" }, []],
      [{ key: { key: "k" } }, ["b"]],
      [{ key: { key: "k", tenant: "acme" } }, ["a"]],
      [{ key: { key: "k", tenant: "other" } }, []],
      [{ id: "a", key: { key: "k" } }, []],
      [{ limit: 2 }, ["B", "_"]],
      [{ after: "_", limit: 1 }, ["a"]],
      [{ after: "b" }, []]
    ] as const
    for (const [filter, expected] of expectations) {
      const found = yield* reader.records({ kind: "note", ...filter })
      same({ filter, ids: found.map(({ id }) => id) }, { filter, ids: expected })
    }
  }),

  check("names and keys keep every character but NUL", function* ({ reader, view, write }) {
    const text = `${String.fromCharCode(...Array.from({ length: 127 }, (_, index) => index + 1))}\\001e\\N é\u{1f4c4}`
    const fields = { kind: text, tenant: text, key: text, run: text }
    yield* write(
      record("plain", { kind: text }),
      record(text, fields),
      insert(text, { run: { tenant: text, reason: text } })
    )
    same(yield* reader.records({ kind: text, id: text }), [{ ...fields, id: text, revision: 1, body: null }])
    const { reason, tenant } = (yield* view(text)).run
    same([reason, tenant], [text, text])
  })
]
