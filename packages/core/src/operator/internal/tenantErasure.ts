/** Erases all that a tenant had at one moment. A job is started first, which finishes it if the caller does not. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { type Chore, chore, type Trouble } from "../../documents/internal/chore.js"
import { lettersOfJobs } from "../../documents/internal/exportedLetters.js"
import { type Dependencies, refuseInTransaction } from "../../documents/internal/intake.js"
import { removeRecord } from "../../documents/internal/records.js"
import * as Sessions from "../../documents/internal/sessions.js"
import { DOCUMENT } from "../../documents/internal/stored.js"
import { iso } from "../../documents/internal/time.js"
import { Engine } from "../../engine/index.js"
import * as Audit from "../Audit.js"
import type { Service } from "../Docflow.js"
import { TOKEN, tokenOf } from "../Tokens.js"
import { eraseDocument, stillHeld } from "./erasure.js"
import { allSessions, purgeIfEnded } from "./uploadSweeps.js"
import { runPages } from "./walks.js"

/** What the tenant adds after `at` is left alone, however late the job runs. */
const Order = Schema.Struct({ tenant: Schema.String, at: Schema.Number })
type Order = typeof Order.Type

type Tally = Record<"documents" | "uploads" | "jobs" | "tokens" | "pending", number>
const NONE: Readonly<Tally> = { documents: 0, uploads: 0, jobs: 0, tokens: 0, pending: 0 }

type Step = (dependencies: Dependencies, order: Order, tally: Tally) => Effect.Effect<void, Trouble>

const revokeTokens: Step = Effect.fnUntraced(function* (dependencies, { at, tenant }, tally) {
  for (const record of yield* dependencies.reader.records({ kind: TOKEN })) {
    const token = tokenOf(record)
    if (token.tenant !== tenant || token.createdAt > iso(at)) continue
    yield* removeRecord(dependencies, record)
    tally.tokens++
  }
})

const uploadsOf = ({ reader }: Dependencies, { at, tenant }: Order): Stream.Stream<string, Trouble> =>
  allSessions(reader, tenant).pipe(
    Stream.filter(({ createdAt }) => createdAt <= at),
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

const eraseRuns: Step = (dependencies, { at, tenant }, tally) =>
  Stream.runForEach(
    runPages(dependencies.reader, { tenant }),
    Effect.fnUntraced(function* (page) {
      const documents = new Set<string>()
      for (const { createdAt, run } of page) {
        if (createdAt > at) continue
        if (run.subject?.kind === DOCUMENT) documents.add(run.subject.id)
        else tally[(yield* dependencies.engine.remove(run.id)) ? "jobs" : "pending"]++
      }
      const erased = yield* Effect.forEach(documents, (id) => eraseDocument(dependencies, id), { concurrency: 8 })
      tally.documents += erased.filter(Boolean).length
      // A run that has outlived its document is waiting for that document's own job.
      tally.pending += erased.filter((each) => each?.state !== "erased").length
    })
  )

const eraseExports: Step = ({ blobs }, { tenant }) => Effect.flatMap(lettersOfJobs(tenant), blobs.removeAll)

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

export const makeDeleteTenant = (dependencies: Dependencies): Service["deleteTenant"] =>
  Effect.fnUntraced(function* (tenant, by) {
    const { engine, reader } = dependencies
    // A missing tenant must fail, and never mean "every tenant".
    yield* Engine.checkText("tenant", tenant ?? "", 128)
    yield* refuseInTransaction(dependencies, "Delete a tenant after it has ended.")
    yield* Audit.record(engine, { ...by, action: "delete tenant", target: tenant, tenant })
    const order = { tenant, at: yield* reader.now }
    // The caller has a head start, so that its counts tell whether the tenant had anything.
    const { run: job } = yield* engine.start(eraseTenant(dependencies), order, { delay: "2 seconds" })
    const tally = { ...NONE }
    // A failing blob store is left to the job.
    yield* Effect.catchTag(pass(dependencies, order, tally), "BlobError", () => Effect.sync(() => tally.pending++))
    const { pending, ...counts } = tally
    if (pending > 0) return { tenant, state: "erasing", job, ...counts }
    yield* engine.remove(job)
    return { tenant, state: "erased", ...counts }
  })
