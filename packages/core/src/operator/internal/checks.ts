/** The doctor's checks. Each gives its findings, and one that cannot finish gives that as a finding. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type * as Converter from "../../documents/Converter.js"
import { MAINTENANCE_QUEUE, type Trouble } from "../../documents/internal/chore.js"
import type { Dependencies } from "../../documents/internal/intake.js"
import { pair } from "../../documents/internal/pairing.js"
import { checkDuration } from "../../documents/internal/time.js"
import type { Event } from "../../engine/index.js"
import * as Audit from "../Audit.js"
import type { Service } from "../Docflow.js"
import * as Doctor from "../Doctor.js"
import * as Health from "../Health.js"
import type * as Queues from "../Queues.js"
import type * as Verification from "../Verification.js"
import { findOrphans } from "./orphans.js"
import { probeBlobs, probeConverter } from "./probes.js"
import { losses, mend, restore, strandedRuns } from "./reconciler.js"
import { documentsOf, isHurt } from "./verifying.js"

/** A queue that has a worker, runs nothing, and has kept a job waiting for this long is stalled. */
const STALLED_MS = 60_000

export interface Patient extends Dependencies {
  readonly converter: Converter.Service
  readonly queues: Queues.Service
}

interface Visit extends Patient {
  readonly fix: boolean
  readonly author: Event.Author
  /** Comes before anything is mended. */
  readonly begin: Audit.Begin
  readonly transactionAgeMs: number
}

type Found = Omit<Doctor.Finding, "check">
type Examination = (visit: Visit) => Effect.Effect<ReadonlyArray<Found>, Trouble>

const error = (message: string, remedy: string): Found => ({ level: "error", message, remedy })
const warning = (message: string, remedy: string): Found => ({ level: "warning", message, remedy })

/** One finding for each kind, however many there are of it. */
const gather = <Kind extends string, E>(
  cases: Stream.Stream<readonly [Kind, example: string], E>,
  kinds: Readonly<Record<Kind, Found>>
): Effect.Effect<Array<Found>, E> =>
  Stream.runFold(cases, new Map<Kind, Found>() as ReadonlyMap<Kind, Found>, (found, [kind, example]) => {
    const { count = 0, examples = [] } = found.get(kind) ?? {}
    const finding = { ...kinds[kind], count: count + 1, examples: [...examples, example].slice(0, Doctor.MAX_EXAMPLES) }
    return new Map(found).set(kind, finding)
  }).pipe(Effect.map((found) => [...found.values()]))

const database: Examination = ({ reader }) =>
  Effect.map(reader.health, ({ hints }) =>
    hints === "down"
      ? [
          warning(
            "The LISTEN connection is down, so new work is found by polling.",
            "It reconnects by itself. If it does not, look at what stands between docflow and Postgres."
          )
        ]
      : []
  )

const blobs: Examination = (visit) =>
  pair(visit.engine, visit.reader, visit.blobs).pipe(
    Effect.zipRight(probeBlobs(visit)),
    Effect.as([]),
    Effect.catchTag("BlobsMismatch", ({ message }) => Effect.succeed([error(message, Doctor.REMEDIES.blobs)]))
  )

const converter: Examination = (visit) =>
  probeConverter(visit, visit.converter).pipe(
    Effect.map(() => (visit.converter.shortcomings?.() ?? []).map(({ message, remedy }) => warning(message, remedy))),
    Effect.catchTag("ConverterError", ({ message, reason }) =>
      Effect.succeed([
        error(
          `The converter cannot preview a blank sample (${reason}). ${message}`,
          "Check the DOCFLOW_CONVERTER_* settings, and reinstall docflow if its converter does not start."
        )
      ])
    )
  )

const workers: Examination = Effect.fnUntraced(function* ({ queues, reader }) {
  const [views, live] = yield* Effect.all([queues.list, reader.workers])
  const served = live.flatMap((worker) => worker.queues.map(({ queue }) => queue))
  return views.flatMap(({ delayMs, due, holds, paused, queue, running }) => {
    if (due === 0) return []
    const waiting = (found: Found): Array<Found> => [{ ...found, count: due }]
    if (paused) {
      return waiting(
        warning(`Jobs are due in the queue ${queue}, which is paused.`, `Run "docflow queues resume ${queue}".`)
      )
    }
    if (!served.includes(queue)) {
      // Upkeep can wait for the next worker, as it does between runs of `process`.
      const level = queue === MAINTENANCE_QUEUE ? warning : error
      return waiting(
        level(
          `Jobs are due in the queue ${queue}, and no live worker serves it.`,
          'Start a worker that has their code, as with "docflow work".'
        )
      )
    }
    if (running > 0 || holds.length > 0 || delayMs < STALLED_MS) return []
    const message = `The queue ${queue} has a worker and runs nothing, though a job has been due for ${Math.round(delayMs / 1000)} s.`
    return waiting(warning(message, 'Ask "docflow why" about a document or job that waits there.'))
  })
})

const vacuum: Examination = ({ reader, transactionAgeMs }) =>
  Effect.map(reader.health, ({ oldestTransaction: oldest }) => {
    if (oldest === undefined || oldest.ageMs < transactionAgeMs) return []
    const { ageMs, application, pid } = oldest
    const message = `A transaction of session ${pid} (${application || "unnamed"}) has held back vacuum for ${Math.round(ageMs / 1000)} s, which slows every claim.`
    return [error(message, `End it in that program, or with "select pg_terminate_backend(${pid})".`)]
  })

const FIX = 'Run "docflow doctor --fix".'
const QUEUED = "None: a worker does the rest."

const successors: Examination = (visit) => {
  const { author, begin, fix, reader } = visit
  const runs = Stream.tap(strandedRuns(reader), (run) =>
    fix ? Effect.zipRight(begin, mend(visit, run, author)) : Effect.void
  )
  return gather(
    Stream.map(runs, (run) => [fix ? "mended" : "stranded", run] as const),
    {
      stranded: error("Active runs have no job, and so will never end.", FIX),
      mended: { level: "fixed", message: "Active runs had no job, and have been given theirs.", remedy: QUEUED }
    }
  )
}

type Loss = "input" | "lost" | "rebuilding" | "stuck"

const lossOf = (visit: Visit, report: Verification.Report): Effect.Effect<Loss, Trouble> => {
  if (isHurt(report.input)) return Effect.succeed("input")
  if (!visit.fix) return Effect.succeed("lost")
  const restoring = Effect.zipRight(visit.begin, restore(visit, report, visit.author))
  return Effect.map(restoring, (begun) => (begun ? "rebuilding" : "stuck"))
}

const artifacts: Examination = (visit) => {
  const cases = Stream.mapEffect(losses(visit, documentsOf(visit.reader, {})), (report) =>
    Effect.map(lossOf(visit, report), (loss) => [loss, report.document] as const)
  )
  return gather(cases, {
    input: error(
      "Documents have lost their input.",
      'Restore it from a backup, or run "docflow replace <doc> <file>".'
    ),
    lost: error("Documents have lost an artifact.", FIX),
    rebuilding: { level: "fixed", message: "Documents had lost an artifact, which is being rebuilt.", remedy: QUEUED },
    stuck: error("Documents have lost an artifact that cannot be rebuilt now.", '"docflow reprocess <doc>" says why.')
  })
}

const orphans: Examination = (visit) =>
  gather(
    Stream.filterMap(findOrphans(visit), ({ kind, target }) =>
      // A job is already on its way to remove those of a cancelled document.
      kind === "cancelled_artifact" ? Option.none() : Option.some(["orphan", target] as const)
    ),
    { orphan: error("The blob store holds files that nothing points to.", 'Run "docflow cleanup --apply".') }
  )

/** The workers come before anything that `fix` queues. A check is passed over once one that it `needs` has an error. */
const CHECKS: ReadonlyArray<readonly [Doctor.Check, Examination, needs: ReadonlyArray<Doctor.Check>]> = [
  ["database", database, []],
  ["blobs", blobs, ["database"]],
  ["converter", converter, ["database", "blobs"]],
  ["workers", workers, ["database"]],
  ["vacuum", vacuum, ["database"]],
  ["successors", successors, ["database"]],
  ["artifacts", artifacts, ["database", "blobs"]],
  ["orphans", orphans, ["database", "blobs"]]
]

const interrupted = ({ _tag, message }: Trouble): Effect.Effect<Array<Found>> =>
  Effect.succeed([error(message, Doctor.REMEDIES[_tag === "BlobError" ? "blobs" : "database"])])

const examineAll = Effect.fnUntraced(function* (visit: Visit): Effect.fn.Return<Doctor.Report> {
  // A store does not open on a wrong schema.
  const checked: Array<Doctor.Check> = ["schema"]
  const findings: Array<Doctor.Finding> = []
  for (const [check, examine, needs] of CHECKS) {
    if (findings.some((finding) => finding.level === "error" && needs.includes(finding.check))) continue
    checked.push(check)
    findings.push(...(yield* Effect.catchAll(examine(visit), interrupted)).map((found) => ({ check, ...found })))
  }
  return Doctor.reportOf(checked, findings)
})

const fixedIn = ({ findings }: Doctor.Report): Audit.Deed["details"] =>
  Object.fromEntries(findings.filter(({ level }) => level === "fixed").map(({ check, count }) => [check, count]))

export const makeDoctor = (patient: Patient): Pick<Service, "doctor" | "health"> => ({
  health: Health.check(patient.reader, patient.blobs),
  doctor: Effect.fnUntraced(function* ({ actor, fix = false, message, transactionAge = "10 minutes" } = {}) {
    const transactionAgeMs = yield* checkDuration("transactionAge", transactionAge)
    const author = { actor, message }
    const examine = (begin: Audit.Begin): Effect.Effect<Doctor.Report> =>
      examineAll({ ...patient, fix, author, begin, transactionAgeMs })
    return yield* Audit.around(patient.engine, { ...author, action: "doctor --fix" }, examine, fixedIn)
  })
})
