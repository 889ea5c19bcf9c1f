/** Runs: what a commit writes, its preconditions, and its atomicity. */
import * as assert from "node:assert/strict"
import type { Model } from "docflow"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/TestClock"
import { AWKWARD, type Case, check, each, first, insert, job, next, record, SPENT, START, same, settle } from "./kit.js"

const RESULT = { stage: "a", attempt: 1, output: { pages: 3 } }
const EVERY_PART = { jobs: [job("b")], results: [RESULT], ledger: [{ event: "retried" as const }] }

export const commits: ReadonlyArray<Case> = [
  check("an insert stores the run with its jobs and ledger", function* ({ reader, view, write }) {
    const stages: Model.Run["stages"] = [
      { name: "a", state: "pending", attempts: 2, job: 7, reason: "r", message: "m" }
    ]
    const run = { tenant: "acme", subject: { kind: "note", id: "n" }, input: { n: 1 }, stages }
    const change = insert("r", { run, jobs: [job("a", { attempt: 2 })], ledger: [{ event: "started" }] })
    yield* write(change)
    const stored = yield* view("r")
    const jobs = [{ id: first(stored.jobs).id, stage: "a", attempt: 2, ...SPENT, at: START, dueAt: START }]
    same(stored, { run: change.run, createdAt: START, updatedAt: START, jobs, results: {} })
    same(yield* reader.ledger(["r"]), [{ run: "r", at: START, entry: { event: "started" } }])
  }),

  check("an update replaces the run's state, and keeps its time of creation", function* ({ view, write }) {
    yield* write(insert("r", { jobs: [] }))
    yield* TestClock.adjust(5)
    const stages: Model.Run["stages"] = [{ name: "a", state: "failed", attempts: 1 }]
    const failed = next((yield* view("r")).run, { run: { state: "failed", reason: "why", stages }, results: [RESULT] })
    yield* write(failed)
    const results = { a: RESULT.output }
    same(yield* view("r"), { run: failed.run, createdAt: START, updatedAt: START + 5, jobs: [], results })
    yield* write(next(failed.run, { run: { state: "active", reason: undefined } }))
    same((yield* view("r")).run.reason, undefined)
  }),

  check("a run must have the expected revision, or not exist", function* ({ everything, store, write }) {
    const { run } = insert("r")
    yield* write(insert("r"))
    yield* write(next(run))
    const before = yield* everything
    const [stale, early, absent] = [run, { ...run, revision: 3 }, { ...run, id: "absent" }]
    for (const change of [insert("r", EVERY_PART), ...[stale, early, absent].map((from) => next(from, EVERY_PART))]) {
      same(yield* store.commit(each(change)), [false])
    }
    same(yield* everything, before)
  }),

  check("each change of a call applies or not by itself", function* ({ ids, store, write }) {
    yield* write(insert("b"), insert("d"))
    const changes = each(insert("e"), insert("d"), insert("c"), insert("b"), insert("a"))
    same(yield* store.commit(changes), [true, false, true, false, true])
    same(yield* ids(), ["e", "d", "c", "b", "a"])
    same(yield* store.commit([]), [])
  }),

  check("one precondition that fails undoes every part of its change", function* ({ everything, store, ...kit }) {
    yield* kit.write(insert("held"), insert("taken", { jobs: [] }), record("taken", { key: "taken" }))
    const claim = first(yield* (yield* kit.worker()).claim())
    const before = yield* everything
    const sound = { ...record("n", { key: "free" }), runs: [settle(claim, undefined, EVERY_PART), insert("new")] }
    const spoiled = [
      { ...sound, guard: { kind: "note", id: "taken", revision: 2 } },
      { ...sound, runs: [...sound.runs, insert("taken")] },
      { ...sound, runs: [settle({ ...claim, job: { ...claim.job, attempt: 9 } }), insert("new")] },
      { ...record("n", { key: "taken" }), runs: sound.runs },
      { ...record("taken", { key: "taken", revision: 3 }), runs: sound.runs }
    ]
    for (const change of spoiled) {
      same(yield* store.commit([change]), [false])
      same(yield* everything, before)
    }
    yield* kit.write(sound)
  }),

  check("a second result for a stage is refused, and undoes its whole call", function* ({ everything, store, write }) {
    const change = insert("r", { results: [RESULT] })
    yield* write(change)
    const before = yield* everything
    const second = next(change.run, { results: [{ ...RESULT, attempt: 2, output: "other" }] })
    const call = store.commit([record("n", { key: "free" }), ...each(insert("a"), second, insert("z"))])
    same(yield* Effect.match(call, { onFailure: ({ reason }) => reason, onSuccess: () => "applied" }), "refused")
    same(yield* everything, before)
    yield* write(record("other", { key: "free" }))
  }),

  check("of rival changes to one revision, exactly one applies", function* ({ reader, store, view, write }) {
    yield* write(insert("r"), record("n"))
    // Several rounds, since the first may only open connections.
    for (let revision = 2; revision <= 11; revision++) {
      const ofRun = each(next((yield* view("r")).run, { ledger: EVERY_PART.ledger }))
      for (const changes of [ofRun, [record("n", { revision })]]) {
        const replies = yield* Effect.replicateEffect(store.commit(changes), 4, { concurrency: "unbounded" })
        same(replies.flat().filter(Boolean), [true])
      }
    }
    same((yield* reader.ledger(["r"])).length, 10)
  }),

  check("values come back exactly, with NUL, lone surrogates and their keys' order", function* (kit) {
    const results = [AWKWARD, null, "\0", 0].map((output, n) => ({ stage: `s${n}`, attempt: 1, output }))
    const run = { input: AWKWARD, subject: { kind: "note", id: "n" } }
    yield* kit.write({ ...record("n", { body: AWKWARD }), runs: [insert("r", { run, results })] })
    const view = yield* kit.view("r")
    const claim = first(yield* (yield* kit.worker()).claim())
    const { body } = first(yield* kit.reader.records({ kind: "note" }))
    for (const value of [
      view.run.input,
      view.results.s0,
      view.subject?.body,
      claim.run.input,
      claim.results.s0,
      body
    ]) {
      same(JSON.stringify(value), JSON.stringify(AWKWARD))
    }
    same(view.results, { s0: AWKWARD, s1: null, s2: "\0", s3: 0 })
    same(claim.results, view.results)
  }),

  check("texts come back exactly, whatever control characters they have", function* ({ view, write }) {
    const tenants = ["a\x1f", "\x1eb\x1f\x1f", "back\\001f", "plain"]
    yield* write({ runs: tenants.map((tenant, n) => insert(`r${n}`, { run: { tenant } })) })
    for (const [n, tenant] of tenants.entries()) same((yield* view(`r${n}`)).run.tenant, tenant)
  }),

  check("what is stored does not change with the caller's objects", function* ({ view, write }) {
    const input = { list: [1] }
    yield* write(insert("r", { run: { input } }))
    input.list.push(2)
    Object.assign((yield* view("r")).run.input as object, { list: [] })
    same((yield* view("r")).run.input, { list: [1] })
  }),

  check("numbers rise from 1, and no two callers get the same", function* ({ store }) {
    same(yield* store.nextNumber, 1)
    const numbers = yield* Effect.all(
      Array.from({ length: 10 }, () => store.nextNumber),
      { concurrency: "unbounded" }
    )
    same(new Set([1, ...numbers]).size, 11)
    assert.ok((yield* store.nextNumber) > Math.max(...numbers))
  }),

  check("a caller that has begun no transaction is in none", function* ({ store }) {
    same(yield* store.inTransaction, false)
  })
]
