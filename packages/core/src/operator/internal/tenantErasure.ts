/** Erases all that a tenant had at one moment. A job is started first, which finishes it if the caller does not. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { type Chore, chore, type Trouble } from "../../documents/internal/chore.js"
import { lettersOfJobs } from "../../documents/internal/exportedLetters.js"
import { type Dependencies, refuseInTransaction } from "../../documents/internal/intake.js"
import { checkTenant } from "../../documents/internal/names.js"
import { removeRecord } from "../../documents/internal/records.js"
import * as Sessions from "../../documents/internal/sessions.js"
import { DOCUMENT } from "../../documents/internal/stored.js"
import { RESWEEP_MS } from "../../documents/internal/tombstone.js"
import { Ids, type InvalidInput, type Store } from "../../engine/index.js"
import * as Audit from "../Audit.js"
import type { Service } from "../Docflow.js"
import type { TenantErased } from "../Erasure.js"
import { TOKEN, tokenOf } from "../Tokens.js"
import { eraseDocument, stillHeld } from "./erasure.js"
import { allSessions, purgeIfEnded } from "./uploadSweeps.js"
import { runPages } from "./walks.js"

/**
 * It covers what had committed before the time `at`, and what had been begun when the id `until` was made. The tenant's
 * later work is left alone, however late a job runs.
 */
const Order = Schema.Struct({ tenant: Schema.String, at: Schema.Number, until: Schema.String })
type Order = typeof Order.Type

/**
 * An id is made when its submit or start begins, and sorts by that time. A hook's begins with that of its run. It must be
 * earlier by both the eraser's clock and the database's, so that one of them being fast takes no later work.
 */
const covers = ({ at, until }: Order, id: string, createdAt: number): boolean =>
  createdAt < at || (id < until && Ids.timeOf(id) <= at)

type Tally = Record<"documents" | "uploads" | "jobs" | "tokens" | "pending", number>
const NONE: Readonly<Tally> = { documents: 0, uploads: 0, jobs: 0, tokens: 0, pending: 0 }

type Step = (dependencies: Dependencies, order: Order, tally: Tally) => Effect.Effect<void, Trouble>

const revokeTokens: Step = Effect.fnUntraced(function* (dependencies, order, tally) {
  for (const record of yield* dependencies.reader.records({ kind: TOKEN })) {
    const token = tokenOf(record)
    if (token.tenant !== order.tenant || !covers(order, token.id, Date.parse(token.createdAt))) continue
    yield* removeRecord(dependencies, record)
    tally.tokens++
  }
})

const uploadsOf = ({ reader }: Dependencies, order: Order): Stream.Stream<string, Trouble> =>
  allSessions(reader, order.tenant).pipe(
    Stream.filter(({ createdAt, record }) => covers(order, record.id, createdAt)),
    Stream.map(({ record }) => record.id)
  )

const closeUploads: Step = (dependencies, order, tally) =>
  Stream.runForEach(uploadsOf(dependencies, order), (id) =>
    Effect.map(
      Sessions.close(dependencies, id, { state: "aborted" }),
      (how) => tally[how === "busy" ? "pending" : "uploads"]++
    )
  )

const purgeUploads: Step = (dependencies, order) =>
  Stream.runForEach(uploadsOf(dependencies, order), (id) => purgeIfEnded(dependencies, id))

const eraseRuns: Step = (dependencies, order, tally) =>
  Stream.runForEach(
    runPages(dependencies.reader, { tenant: order.tenant }),
    Effect.fnUntraced(function* (page) {
      const documents = new Set<string>()
      for (const { createdAt, run } of page) {
        if (!covers(order, run.id, createdAt)) continue
        if (run.subject?.kind === DOCUMENT) documents.add(run.subject.id)
        else tally[(yield* dependencies.engine.remove(run.id)) ? "jobs" : "pending"]++
      }
      const erased = yield* Effect.forEach(documents, (id) => eraseDocument(dependencies, id), { concurrency: 8 })
      tally.documents += erased.filter(Boolean).length
      // A run that has outlived its document is waiting for that document's own job.
      tally.pending += erased.filter((each) => each?.state !== "erased").length
    })
  )

/** Each is named after its run. */
const eraseExports: Step = Effect.fnUntraced(function* ({ blobs }, order) {
  const prefix = yield* lettersOfJobs(order.tenant)
  const later = yield* blobs.list(prefix).pipe(
    Stream.filterEffect(({ key, modifiedAt }) =>
      covers(order, key.slice(prefix.length), modifiedAt) ? Effect.as(blobs.remove(key), false) : Effect.succeed(true)
    ),
    Stream.runCount
  )
  // A list does not show unfinished writes.
  if (later === 0) yield* blobs.removeAll(prefix)
})

/** The first two keep new documents from coming behind the pass. Only the last two can be stopped by the blob store. */
const STEPS = [revokeTokens, closeUploads, eraseRuns, purgeUploads, eraseExports]

const pass: Step = (dependencies, order, tally) =>
  Effect.forEach(STEPS, (step) => step(dependencies, order, tally), { discard: true })

export const eraseTenant = (dependencies: Dependencies): Chore<Order> =>
  chore("erase-tenant", {
    args: Order,
    run: Effect.fnUntraced(function* (order) {
      const tally = { ...NONE }
      yield* pass(dependencies, order, tally)
      return tally.pending === 0 ? tally : yield* stillHeld()
    })
  })

/**
 * The caller has a head start on the first, so that its counts tell whether the tenant had anything. The others are for
 * an upload that was still arriving, or a transaction that was still open.
 */
const SWEEPS_MS = [2000, 60_000, RESWEEP_MS]

const eraseNow = Effect.fnUntraced(function* (
  dependencies: Dependencies,
  tenant: string
): Effect.fn.Return<TenantErased, InvalidInput | Store.StoreError> {
  const { engine, reader } = dependencies
  const order = { tenant, at: yield* reader.now, until: engine.newId() }
  const starts = SWEEPS_MS.map((delay) => ({ input: order, delay }))
  const { run: job } = Arr.unsafeGet(yield* engine.startMany(eraseTenant(dependencies), starts), 0)
  const tally = { ...NONE }
  // Nothing is later work until this call has returned.
  const everything = { ...order, at: Number.POSITIVE_INFINITY }
  const passes = Effect.gen(function* () {
    yield* pass(dependencies, everything, tally)
    // Until that pass reached them, the tenant's tokens and jobs could still start more.
    tally.pending = 0
    yield* pass(dependencies, everything, tally)
  })
  // A failing blob store is left to the job.
  yield* Effect.catchTag(passes, "BlobError", () => Effect.sync(() => tally.pending++))
  const { pending, ...counts } = tally
  if (pending > 0) return { tenant, state: "erasing", job, ...counts }
  yield* engine.remove(job)
  return { tenant, state: "erased", ...counts }
})

export const makeDeleteTenant = (dependencies: Dependencies): Service["deleteTenant"] =>
  Effect.fnUntraced(function* (tenant, by) {
    // A missing tenant must fail, and never mean "every tenant".
    yield* checkTenant(tenant ?? "")
    yield* refuseInTransaction(dependencies, "Delete a tenant after it has ended.")
    const deed = { ...by, action: "tenants delete", target: tenant, tenant }
    return yield* Audit.around(dependencies.engine, deed, (begin) =>
      Effect.zipRight(begin, eraseNow(dependencies, tenant))
    )
  })
