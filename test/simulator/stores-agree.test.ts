import { describe, expect, it } from "@effect/vitest"
import { QueueSettings, type Store } from "docflow"
import { MemoryStore } from "docflow/store-memory"
import { PgStore } from "docflow/store-pg"
import { Effect, Redacted, TestClock } from "effect"
import { hasPostgres, scratchDatabase } from "../support/postgres.js"
import { makeDice } from "./dice.js"
import { makeOperations, type Operation, RECORD_KIND, RUN_IDS } from "./operations.js"

const SEQUENCES = Number(process.env.DOCFLOW_TEST_SEQUENCES ?? 12)
const LENGTH = 150

/** Leaves out what the port does not promise: the order of claims, and the detail of a repeated call's conflicts. */
const promised = (kind: string, { claims, conflicts, ...rest }: Store.Reply) =>
  kind === "late"
    ? "nobody is listening"
    : {
        ...rest,
        claims: claims.toSorted((a, b) => a.job.id - b.job.id),
        conflicts: conflicts.map(({ fenced, index, runs }) =>
          kind === "repeat"
            ? { index }
            : { index, fenced: fenced.toSorted(), runs: runs.toSorted((a, b) => (a.id < b.id ? -1 : 1)) }
        )
      }

const perform = ({ reader, store }: MemoryStore.MemoryStore, call: Operation): Effect.Effect<unknown, unknown> => {
  switch (call.op) {
    case "wait":
      return Effect.void
    case "commit":
      return store.commit(call.changes)
    case "exchange":
      return Effect.map(store.exchange(call.request), (reply) => promised(call.kind, reply))
    case "openLease":
      return Effect.asVoid(store.openLease(call.worker, 1000))
    case "renewLease":
      return store.renewLease(call.worker, call.progress)
    case "closeLease":
      return Effect.asVoid(store.closeLease(call.worker))
    case "rescue":
      return store.rescue(call)
    case "nextNumber":
      return store.nextNumber
    case "prune":
      return store.prune(call.limit)
    case "now":
    case "queues":
      return reader[call.op]
    case "items":
      return reader.items(call.run, call.stage)
    case "runs":
      return reader.runs(call.filter)
    case "records":
      return reader.records(call.filter)
    case "ledger":
      return reader.ledger(call.runs)
  }
}

const contentsOf = ({ reader }: MemoryStore.MemoryStore) =>
  Effect.all({
    runs: reader.runs({}),
    records: reader.records({ kind: RECORD_KIND }),
    queues: reader.records({ kind: QueueSettings.QUEUE }),
    now: reader.now
  })

const WRITES = ["commit", "exchange", "rescue", "closeLease", "prune"]

const compare = Effect.fnUntraced(function* (url: string, seed: number, seen: Array<string>) {
  const clock = yield* Effect.clock
  const memory = yield* MemoryStore.make()
  const postgres = yield* PgStore.make({ url: Redacted.make(url), schema: `sequence_${seed}`, migrate: true, clock })
  const next = makeOperations(makeDice(seed, "operations"))
  const claims: Array<Store.Claim> = []
  for (let step = 1; step <= LENGTH; step++) {
    const call = next({ ...(yield* contentsOf(memory)), claims })
    if (call.op === "wait") yield* TestClock.adjust(call.ms)
    const outcome = (ports: MemoryStore.MemoryStore) =>
      Effect.all({
        reply: Effect.catchAll(perform(ports, call), (error) => Effect.succeed(String(error))),
        contents: WRITES.includes(call.op) ? contentsOf(ports) : Effect.void,
        ledger: step === LENGTH ? ports.reader.ledger(RUN_IDS) : Effect.void
      }).pipe(Effect.map((all) => JSON.parse(JSON.stringify(all))))
    const expected = yield* outcome(memory)
    expect(yield* outcome(postgres), `seed ${seed}, step ${step}: ${JSON.stringify(call)}`).toEqual(expected)
    claims.push(...((expected.reply as Partial<Store.Reply> | undefined)?.claims ?? []))
    seen.push(`${call.op} ${JSON.stringify(expected.reply)}`)
  }
}, Effect.scoped)

const WORTH_COMPARING = [
  /^commit .*false/,
  /^exchange .*"claims":\[\{/,
  /^exchange .*"fenced":\[\d/,
  /^exchange .*"aloneWaiting":true/,
  /^exchange .*LeaseClosed/,
  /^renewLease .*"stopped":\[\d/,
  /^rescue \[\{/,
  /^exchange .*"reopensInMs":\d/,
  /^prune [1-9]/,
  /^items \[./,
  /^queues .*"until"/,
  /^runs \[\{/,
  /^records \[\{/,
  /^ledger \[\{/
]

describe.skipIf(!hasPostgres)("the memory store and Postgres", () => {
  it.scoped(
    "give the same replies, and hold the same, after each call of generated sequences",
    () =>
      Effect.gen(function* () {
        yield* TestClock.setTime(Date.UTC(2030, 0, 1))
        const url = yield* scratchDatabase
        const seen: Array<string> = []
        for (let seed = 1; seed <= SEQUENCES; seed++) yield* compare(url, seed, seen)
        expect(WORTH_COMPARING.filter((pattern) => !seen.some((reply) => pattern.test(reply)))).toEqual([])
      }),
    SEQUENCES * 10_000
  )
})
