/** The Reader's filters of runs, and the ledger. */
import type { Model, Reader, Store } from "docflow"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/TestClock"
import { type Case, check, demand, first, insert, job, type Kit, next, record, START, same, settle } from "./kit.js"

type Expectation = readonly [filter: Reader.RunFilter, ids: ReadonlyArray<string>]

const finds = (
  { ids }: Kit,
  ...expectations: ReadonlyArray<Expectation>
): Effect.Effect<void, Store.StoreError | Store.LeaseClosed> =>
  Effect.forEach(
    expectations,
    ([filter, expected]) => Effect.map(ids(filter), (found) => same({ filter, found }, { filter, found: expected })),
    { discard: true }
  )

const stage = (name: string, state: Model.StageProgress["state"], reason?: string): Model.StageProgress => ({
  name,
  state,
  attempts: 1,
  reason
})

export const reads: ReadonlyArray<Case> = [
  check("runs come by id, descending, in pages", function* (kit) {
    yield* kit.write(...["a", "B", "a-1", "a0", "_"].map((id) => insert(id)))
    yield* finds(
      kit,
      [{}, ["a0", "a-1", "a", "_", "B"]],
      [{ limit: 2 }, ["a0", "a-1"]],
      [{ before: "a-1", limit: 2 }, ["a", "_"]],
      [{ before: "B" }, []],
      [{ limit: 0 }, []],
      [{ ids: ["B", "absent", "a", "a"] }, ["a", "B"]],
      [{ ids: [] }, []]
    )
  }),

  check("runs are found by workflow, tenant and state, and must match every field", function* (kit) {
    const odd = `o'hara "%_\\ {a,b}`
    yield* kit.write(
      insert("a", { run: { workflow: "x", tenant: "acme" } }),
      insert("b", { run: { workflow: "y", tenant: "acme", state: "failed" } }),
      insert("c", { run: { workflow: "x", tenant: odd, state: "completed" } }),
      insert(odd, { run: { workflow: "z" } })
    )
    yield* finds(
      kit,
      [{ workflows: ["x", "y"] }, ["c", "b", "a"]],
      [{ workflows: [] }, []],
      [{ tenant: "acme" }, ["b", "a"]],
      [{ tenant: odd }, ["c"]],
      [{ ids: [odd] }, [odd]],
      [{ tenant: "%" }, []],
      [{ states: ["active"] }, [odd, "a"]],
      [{ states: ["failed", "completed"] }, ["c", "b"]],
      [{ states: [] }, []],
      [{ workflows: ["x"], tenant: "acme" }, ["a"]],
      [{ tenant: "acme", states: ["active"], limit: 1 }, ["a"]]
    )
  }),

  check("runs are found by subject, and come with its record", function* (kit) {
    const about = (id: string, kind = "note"): { run: Partial<Model.Run> } => ({ run: { subject: { kind, id } } })
    const subject = record("n", { run: "n2", key: "k", tenant: "acme", body: { a: 1 } })
    yield* kit.write(subject, insert("n1", about("n")), insert("n2", about("n")), insert("m1", about("m")))
    yield* kit.write(insert("other", about("n", "other")), insert("none"))
    yield* finds(
      kit,
      [{ subject: { kind: "note" } }, ["n2", "n1", "m1"]],
      [{ subject: { kind: "note", ids: ["n"], current: false } }, ["n2", "n1"]],
      [{ subject: { kind: "note", ids: [] } }, []],
      [{ subject: { kind: "note", current: true } }, ["n2"]],
      [{ subject: { kind: "other", current: true } }, []]
    )
    same((yield* kit.view("n1")).subject, subject.record)
    same((yield* kit.view("other")).subject, undefined)
  }),

  check("a run has started once it has changed or had a job claimed", function* (kit) {
    yield* kit.write(insert("claimed"))
    yield* (yield* kit.worker()).claim()
    yield* kit.write(insert("changed"), insert("fresh"))
    yield* kit.write(next(insert("changed").run))
    yield* finds(kit, [{ started: true }, ["claimed", "changed"]], [{ started: false }, ["fresh"]])
  }),

  check("runs are found by a stage's state, and by their own or a stage's reason", function* (kit) {
    yield* kit.write(
      insert("a", { run: { stages: [stage("x", "pending", "slow"), stage("y", "failed")] } }),
      insert("b", { run: { stages: [stage("x", "failed", "broken")], reason: "slow" } }),
      insert("c")
    )
    yield* finds(
      kit,
      [{ stage: { name: "x", states: ["failed"] } }, ["b"]],
      [{ stage: { name: "x", states: ["failed", "pending"] } }, ["b", "a"]],
      [{ stage: { name: "x", states: [] } }, []],
      [{ reason: "slow" }, ["b", "a"]],
      [{ reason: "broken" }, ["b"]],
      [{ reason: "failed" }, []]
    )
  }),

  check("runs are found by whether a job is due, scheduled or begun", function* (kit) {
    yield* kit.write(insert("claimed"), insert("retried"))
    const claims = yield* (yield* kit.worker()).claim()
    yield* kit.write(
      settle(first(claims.filter(({ run }) => run.id === "retried")), { delayMs: 5000 }),
      insert("new"),
      insert("later", { jobs: [job("a", { due: { delayMs: 1 } })] }),
      insert("fanned", { jobs: [job("a", { item: { number: 1, value: null } })] }),
      insert("jobless", { jobs: [] })
    )
    yield* finds(
      kit,
      [{ hasJob: "due" }, ["new", "fanned", "claimed"]],
      [{ hasJob: "scheduled" }, ["retried", "later"]],
      [{ hasJob: "due", queues: ["q", "other"] }, ["new", "fanned", "claimed"]],
      [{ hasJob: "scheduled", queues: ["q"] }, ["retried", "later"]],
      [{ hasJob: "due", queues: ["other"] }, []],
      [{ hasJob: "begun" }, ["retried", "fanned", "claimed"]],
      [{ hasJob: "begun", before: "retried", limit: 1 }, ["fanned"]]
    )
  }),

  check("a job's age counts from its insert, through every retry", function* (kit) {
    const stages = [stage("old", "pending"), stage("young", "pending")]
    yield* kit.write(insert("r", { run: { stages }, jobs: [job("old")] }), insert("jobless", { jobs: [] }))
    yield* TestClock.adjust(1000)
    const held = first(yield* (yield* kit.worker()).claim({ demands: [demand()] }))
    yield* kit.write(settle(held, { delayMs: 5000 }, { jobs: [job("young")] }), insert("new"))
    yield* finds(
      kit,
      [{ jobAgeMs: 0 }, ["r", "new"]],
      [{ jobAgeMs: 0.5 }, ["r"]],
      [{ jobAgeMs: 1000 }, ["r"]],
      [{ jobAgeMs: 1001 }, []],
      [{ jobAgeMs: 1000, stage: { name: "old", states: ["pending"] } }, ["r"]],
      [{ jobAgeMs: 1000, stage: { name: "young", states: ["pending"] } }, []]
    )
  }),

  check("the ledger keeps every field, in the order of writing", function* ({ reader, write }) {
    const attempt: Model.AttemptEntry = {
      ...{ event: "attempt", stage: "a", job: 2 ** 40, attempt: 2, outcome: "snoozed", worker: "w", startedAt: START },
      ...{ durationMs: 3, reason: "r", message: "m\n\u{1f4c4}", retryInMs: 0, notes: { n: 0.5, yes: true, text: "t" } }
    }
    const [started, cancelled] = [{ event: "started" }, { event: "cancelled", actor: "ops", message: "m" }] as const
    yield* write(insert("z", { ledger: [started, attempt] }), insert("unasked", { ledger: [started] }))
    yield* write(insert("a", { ledger: [started] }))
    yield* TestClock.adjust(1)
    yield* write(next(insert("z").run, { ledger: [cancelled] }))
    same(yield* reader.ledger(["a", "z", "absent"]), [
      { run: "z", at: START, entry: started },
      { run: "z", at: START, entry: attempt },
      { run: "a", at: START, entry: started },
      { run: "z", at: START + 1, entry: cancelled }
    ])
    same(yield* reader.ledger([]), [])
  })
]
