/** Starts rebuilds. Each is listed in its document's record, and noted in its history, by the commit that starts it. */
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type * as Blobs from "../../documents/Blobs.js"
import * as Document from "../../documents/Document.js"
import type { Trouble } from "../../documents/internal/chore.js"
import { PAGES, wantedOf } from "../../documents/internal/groups.js"
import type { Dependencies } from "../../documents/internal/intake.js"
import { quoted } from "../../documents/internal/names.js"
import * as Rebuilds from "../../documents/internal/rebuilds.js"
import { amended, bodyOf, isBeingSwept } from "../../documents/internal/retention.js"
import { Input, type Rebuild } from "../../documents/internal/stored.js"
import * as Transforms from "../../documents/internal/transforms.js"
import * as Previews from "../../documents/Previews.js"
import { type Change, Engine, InvalidInput, type Model, type Plan, Rules, type Store } from "../../engine/index.js"
import * as Audit from "../Audit.js"
import type { Client } from "../Docflow.js"
import * as Reprocess from "../Reprocess.js"
import * as Search from "../Search.js"
import { checkFilter, type Queries } from "./queries.js"
import { judge, paired, rebuildable, type Verdict } from "./rebuildRules.js"
import { CONCURRENCY, checkArtifacts, documentsOf, isHurt, rehash } from "./verifying.js"

/** The reason with which a rebuild is cancelled when a newer one takes over its work. */
const SUPERSEDED = "superseded"

/** What is the same for every document of one request. */
interface Job extends Dependencies {
  readonly plan: Plan.Plan
  readonly transforms: Transforms.Known
  readonly request: Reprocess.Request
  readonly current: Queries["current"]
  /** Comes before a rebuild is started. */
  readonly begin: Audit.Begin
}

/** With the document's settings, or those of the rebuild whose work it takes over, which may have asked for pages. */
const inputFor = ({ request }: Job, view: Rebuilds.View): Input => {
  const open = Rebuilds.openOf(view)
  const input = Schema.decodeUnknownSync(Input)((open && !open.dismissed ? open : Rebuilds.settingRun(view)).input)
  if (!paired([request.stage ?? ""]).includes(PAGES)) return input
  const pages = request.pages ?? (wantedOf(input) ? input.settings?.pages : "all")
  return { ...input, settings: { ...input.settings, pages } }
}

const verdictOf = Effect.fnUntraced(function* (
  job: Job,
  view: Rebuilds.View
): Effect.fn.Return<Verdict, Blobs.BlobError> {
  if (view.run.state !== "completed") return { skip: "not_completed" }
  const {
    blobs,
    plan,
    request: { stage },
    transforms
  } = job
  const all = Rebuilds.stagesOf(view).map(({ name }) => name)
  const named = all.filter((name) => stage === undefined || paired([stage]).includes(name))
  const damageIn = (stages: ReadonlyArray<string>): Effect.Effect<Array<string>, Blobs.BlobError> =>
    Effect.map(checkArtifacts(blobs, rehash, view, stages), (found) => found.filter(isHurt).map((each) => each.stage))
  const situation = { view, input: inputFor(job, view), plan, transforms, damaged: yield* damageIn(named) }
  const verdict = judge(situation, stage)
  if ("skip" in verdict) return verdict
  // Other stages' artifacts are read only now that a rebuild may need them.
  const others = yield* damageIn(all.filter((name) => !named.includes(name)))
  return judge({ ...situation, damaged: [...situation.damaged, ...others] }, stage)
})

const changeFor = Effect.fnUntraced(function* (
  job: Job,
  view: Rebuilds.View & { readonly subject: Model.StoredRecord },
  id: string,
  rebuild: Rebuild
): Effect.fn.Return<Change.Change, Store.StoreError> {
  const {
    engine,
    plan,
    request: { actor, message }
  } = job
  const { run, subject } = view
  const only = Object.keys(rebuild.causes)
  const parents = plan.stages.flatMap(({ after, name }) => (only.includes(name) ? after : []))
  const start = Rules.begin(plan, {
    id,
    tenant: run.tenant,
    subject: run.subject,
    input: { ...inputFor(job, view), rebuild } satisfies Input,
    options: { quiet: true, priority: Reprocess.PRIORITY },
    only,
    results: Record.filter(view.results, (_, name) => parents.includes(name))
  })
  const note = yield* engine.steer(run, { _tag: "Note", action: "reprocess", stage: only.join(), actor, message })
  const stop = yield* Rebuilds.stop(engine, view, SUPERSEDED, { actor })
  return {
    record: amended(subject, { rebuilds: [...Rebuilds.stillNeeded(view), id] }),
    runs: [...note, ...stop, start]
  }
})

const reprocessOne = (job: Job, first: Rebuilds.View): Effect.Effect<Reprocess.Outcome, Trouble> => {
  const { current, engine, reader, request } = job
  const { document } = Schema.decodeUnknownSync(Input)(first.run.input)
  const run = engine.newId()
  let proposed: Reprocess.Outcome | undefined
  const propose = Effect.fnUntraced(function* (
    again: boolean
  ): Effect.fn.Return<Engine.Proposal<Reprocess.Outcome>, Trouble> {
    const view = again ? yield* Effect.catchTag(current(document), "NotFound", () => Effect.succeed(undefined)) : first
    // Asked second: a first commit that lands after that read fails the next one's preconditions.
    if (proposed && (yield* reader.runs({ ids: [run] })).length > 0) return { value: proposed }
    if (view?.subject === undefined) return { value: { document, skipped: "not_completed" } }
    const verdict = yield* verdictOf(job, view)
    if ("skip" in verdict) return { value: { document, skipped: verdict.skip } }
    const stages = verdict.rebuild.causes
    if (request.dryRun) return { value: { document, stages } }
    if (bodyOf(view.subject).sweptUntil && isBeingSwept(view.subject, yield* reader.now))
      return { value: { document, skipped: "busy" } }
    yield* job.begin
    proposed = { document, stages, run }
    return { change: yield* changeFor(job, { ...view, subject: view.subject }, run, verdict.rebuild), value: proposed }
  })
  return engine.transact(propose)
}

const checkRequest = Effect.fnUntraced(function* (
  plan: Plan.Plan,
  request: Reprocess.Request
): Effect.fn.Return<void, InvalidInput> {
  const { actor: _actor, document, dryRun: _dryRun, limit = 1, message: _message, pages, stage, ...filter } = request
  yield* checkFilter(filter)
  yield* Engine.checkText("warning", filter.warning, 200)
  yield* Previews.check({ pages })
  if (pages !== undefined && (stage !== PAGES || pages === "none")) {
    return yield* new InvalidInput({ message: `Give pages, other than none, together with the stage ${PAGES}.` })
  }
  const names = rebuildable(plan).map(({ name }) => name)
  if (stage !== undefined && !names.includes(stage)) {
    const message = `Cannot rebuild a stage ${quoted(stage)}. Use: ${names.join(", ")}.`
    return yield* new InvalidInput({ message })
  }
  if (!Number.isInteger(limit) || limit < 1)
    return yield* new InvalidInput({ message: "The limit is a whole number from 1." })
  if (document !== undefined && Object.values(filter).some((value) => value !== undefined)) {
    return yield* new InvalidInput({ message: "Give a document or a filter, not both." })
  }
})

const matching = (
  { blobs, current, plan, reader, request }: Job,
  tenant: string | undefined
): Stream.Stream<Rebuilds.View, Reprocess.ReprocessError> => {
  const { document, state = "completed", warning } = request
  if (document !== undefined) {
    return Effect.filterOrFail(
      current(document),
      ({ run }) => run.workflow === plan.workflow,
      ({ run, subject }) =>
        new InvalidInput({ message: `${subject.id} belongs to the workflow ${run.workflow}, not to ${plan.workflow}.` })
    )
  }
  const filter = Search.toRunFilter({ ...request, state, stage: undefined, tenant })
  const isWarned = (view: Rebuilds.View): boolean =>
    Document.fromRun(view, blobs.pathOf).warnings.some((text) => text.split(":")[0] === warning)
  return Stream.filter(
    documentsOf(reader, { ...filter, workflows: [plan.workflow] }),
    (view) => !warning || isWarned(view)
  )
}

const counting = (summary: Reprocess.Summary, outcome: Reprocess.Outcome): Reprocess.Summary => {
  const { documents, matched, skipped, started } = summary
  const isListed = outcome.skipped !== "up_to_date" && documents.length < Reprocess.MAX_LISTED
  return {
    ...summary,
    matched: matched + 1,
    started: started + (outcome.skipped ? 0 : 1),
    skipped: outcome.skipped ? { ...skipped, [outcome.skipped]: (skipped[outcome.skipped] ?? 0) + 1 } : skipped,
    documents: isListed ? [...documents, outcome] : documents
  }
}

const reprocessAll = Effect.fnUntraced(function* <E>(
  job: Job,
  tenant: string | undefined,
  each: (outcome: Reprocess.Outcome) => Effect.Effect<void, E>
): Effect.fn.Return<Reprocess.Summary, E | Reprocess.ReprocessError> {
  const { limit } = job.request
  let summary: Reprocess.Summary = {
    matched: 0,
    started: 0,
    skipped: {},
    documents: [],
    transforms: job.transforms.wanted
  }
  const step = Effect.fnUntraced(function* (view: Rebuilds.View) {
    const outcome = yield* reprocessOne(job, view)
    summary = counting(summary, outcome)
    yield* each(outcome)
  })
  const views = matching(job, tenant)
  // One at a time under a limit, which is then exact.
  yield* limit === undefined
    ? Stream.runDrain(Stream.mapEffect(views, step, { concurrency: CONCURRENCY }))
    : Stream.runForEachWhile(views, (view) => Effect.map(step(view), () => summary.started < limit))
  return summary
})

export const makeReprocess = (
  dependencies: Dependencies,
  { current }: Pick<Queries, "current">,
  scope: string | undefined
): Client["reprocess"] =>
  Effect.fnUntraced(function* (request = {}, each = () => Effect.void) {
    const { engine, workflow } = dependencies
    const plan = (yield* engine.currentPlans).find((plan) => plan.workflow === workflow.plan.workflow) ?? workflow.plan
    yield* checkRequest(plan, request)
    const job = { ...dependencies, plan, transforms: yield* Transforms.read(dependencies), request, current }
    const { actor, document, message, stage, warning } = request
    const tenant = scope ?? request.tenant
    return yield* Audit.around(
      engine,
      { action: "reprocess", tenant, details: { stage, warning }, actor, message },
      // For one document, its own history is the record.
      (begin) => reprocessAll({ ...job, begin: document === undefined ? begin : Effect.void }, tenant, each),
      ({ matched, started }) => ({ matched, started })
    )
  })
