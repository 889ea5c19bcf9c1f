/** Which of a completed document's stages a rebuild must run. */
import * as Schema from "effect/Schema"
import { MANIFEST, PAGES, wantedOf } from "../../documents/internal/groups.js"
import * as Rebuilds from "../../documents/internal/rebuilds.js"
import { inputOf } from "../../documents/internal/retention.js"
import type { Cause, Input, Rebuild } from "../../documents/internal/stored.js"
import { type Known, madeWith } from "../../documents/internal/transforms.js"
import { gatesIn } from "../../documents/internal/workflow.js"
import type { Model, Plan } from "../../engine/index.js"
import type { Skip } from "../Reprocess.js"

/** Validate's verdict stands for as long as the bytes do, and the others would notify again. */
const FIXED = ["validate", "finalize", "notify"]

export interface Situation {
  readonly view: Rebuilds.View
  /** That a rebuild would have. */
  readonly input: Input
  /** The installation's current one. */
  readonly plan: Plan.Plan
  readonly transforms: Known
  /** Stages with an artifact that is lost or has changed. */
  readonly damaged: ReadonlyArray<string>
}

type Causes = Rebuild["causes"]
export type Verdict = { readonly skip: Skip } | { readonly rebuild: Rebuild }

export const rebuildable = ({ stages }: Plan.Plan): Array<Plan.Stage> =>
  stages.filter(({ name }) => !FIXED.includes(name))

const ancestorsOf = (plan: Plan.Plan, names: ReadonlyArray<string>): Set<string> => {
  const found = new Set<string>()
  for (const { after, name } of plan.stages.toReversed()) {
    if (names.includes(name) || found.has(name)) for (const parent of after) found.add(parent)
  }
  return found
}

/** The manifest is the only list of the pages, so neither runs without the other. */
export const paired = (names: ReadonlyArray<string>): ReadonlyArray<string> =>
  names.includes(PAGES) || names.includes(MANIFEST) ? [...names, PAGES, MANIFEST] : names

const hasPaging = Schema.is(Schema.Struct({ paging: Schema.Object }))

const editionIn = (run: Model.Run | undefined, name: string): number =>
  (run && Rebuilds.rebuildOf(run)?.editions[name]) ?? 0

const rejectionOf = ({ view }: Situation, name: string): Rebuilds.Origin | undefined =>
  Rebuilds.rejectionsOf(view).find(({ stage }) => stage.name === name)

/** The same code would give the same verdict on the same bytes. */
const stillRejects = (situation: Situation, name: string): boolean => {
  const rejection = rejectionOf(situation, name)
  return (
    rejection !== undefined && Rebuilds.rebuildOf(rejection.run)?.transforms[name] === situation.transforms.wanted[name]
  )
}

const isOutdated = (
  { transforms: { declared, wanted }, view }: Situation,
  { run, stage: { name } }: Rebuilds.Origin
): boolean => {
  const made = madeWith(name, view.results)
  // The workers have been asked for this transform already, and would answer with their own again.
  const isFutile = Rebuilds.rebuildOf(run)?.transforms[name] === wanted[name] && made === declared[name]
  return wanted[name] !== undefined && wanted[name] !== made && !isFutile
}

const causeOf = (situation: Situation, name: string): Cause | undefined => {
  const { damaged, input, view } = situation
  const origin = Rebuilds.originOf(view, name)
  if (origin === undefined) return "missing"
  if (name === "preview" && Rebuilds.lacksPreview(origin.result)) return "incomplete"
  if (isOutdated(situation, origin) || rejectionOf(situation, name)) return "outdated"
  if (name === PAGES && inputOf(origin.run)?.settings?.pages !== input.settings?.pages) return "outdated"
  if (editionIn(origin.run, name) < editionIn(view.rebuilds?.at(-1)?.run, name)) return "downstream"
  if (paired(damaged).includes(name)) return "damaged"
  if (name === "preview" && wantedOf(input) && !hasPaging(origin.result)) return "prerequisite"
  return name === PAGES && causeOf(situation, MANIFEST) ? "prerequisite" : undefined
}

/** Whether a stage must run before those that wait for it can: it has nothing to give them, or has not let them by. */
const blocks = (situation: Situation, { name, optional }: Plan.Stage): boolean => {
  if (Rebuilds.originOf(situation.view, name) === undefined) return !optional
  if (situation.damaged.includes(name) || rejectionOf(situation, name)) return true
  return name === "preview" && wantedOf(situation.input) !== undefined && !hasPaging(situation.view.results.preview)
}

/** Restoring an artifact gives what was there before, so nothing after it is stale. */
const changes = (cause: Cause | undefined): boolean =>
  cause !== undefined && cause !== "damaged" && cause !== "prerequisite"

/** Those of `wanted` that need it, the stages that read what changes, and whatever all these cannot run without. */
const choose = (situation: Situation, wanted: ReadonlyArray<string>): Causes => {
  const { plan, view } = situation
  const causes: Record<string, Cause> = {}
  for (const { after, name } of rebuildable(plan)) {
    const own = wanted.includes(name) ? causeOf(situation, name) : undefined
    const follows = after.some((parent) => changes(causes[parent])) && Rebuilds.originOf(view, name) !== undefined
    const cause = follows && !changes(own) ? "downstream" : own
    if (cause) causes[name] = cause
  }
  const before = ancestorsOf(plan, Object.keys(causes))
  const more = rebuildable(plan).filter(
    (stage) => !causes[stage.name] && before.has(stage.name) && blocks(situation, stage)
  )
  return more.length === 0 ? causes : choose(situation, [...wanted, ...more.map(({ name }) => name)])
}

const withoutRejected = (situation: Situation, causes: Causes): Causes =>
  Object.fromEntries(
    Object.entries(causes).filter(
      ([name]) => ![name, ...ancestorsOf(situation.plan, [name])].some((each) => stillRejects(situation, each))
    )
  )

/** A stage whose parents change gets a new edition, and so new keys: the old artifacts are served until it succeeds. */
const rebuildFor = ({ plan, transforms, view }: Situation, causes: Causes): Rebuild => {
  const last = view.rebuilds?.at(-1)?.run
  const editions = rebuildable(plan).flatMap(({ after, name }) => {
    const edition = editionIn(last, name) + (after.some((parent) => changes(causes[parent])) ? 1 : 0)
    return edition > 0 ? [[name, edition] as const] : []
  })
  return {
    causes,
    editions: Object.fromEntries(editions),
    transforms: transforms.wanted,
    gates: gatesIn(plan.stages).map(({ name }) => name)
  }
}

/** Without a `stage`, every stage counts but the optional ones that the document does not have. */
export const judge = (situation: Situation, stage: string | undefined): Verdict => {
  const { plan, view } = situation
  const all = rebuildable(plan).filter(({ name, optional }) => !optional || Rebuilds.originOf(view, name))
  const wanted = paired(stage === undefined ? all.map(({ name }) => name) : [stage])
  const chosen = choose(situation, wanted)
  const possible = Object.keys(withoutRejected(situation, chosen))
  if (possible.length === 0) return { skip: Object.keys(chosen).length > 0 ? "rejected" : "up_to_date" }

  const open = Rebuilds.openOf(view)
  const unfinished = paired(
    open && !open.dismissed ? open.stages.filter(({ state }) => state !== "succeeded").map(({ name }) => name) : []
  )
  if (possible.every((name) => unfinished.includes(name)))
    return { skip: open?.state === "failed" ? "failed" : "underway" }
  // The new rebuild takes the open one's place, and so its work.
  const causes = withoutRejected(situation, choose(situation, [...wanted, ...unfinished]))
  return { rebuild: rebuildFor(situation, causes) }
}
