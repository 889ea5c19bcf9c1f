/**
 * A rebuild is a quiet run of some of a completed document's stages. The document's record lists it, and each stage
 * that succeeds in it takes the place of the earlier one.
 */
import * as Effect from "effect/Effect"
import { Discard, type Engine, type Event, type Model, type Reader, Rules, type Store } from "../../engine/index.js"
import { artifactsOf } from "./files.js"
import { PAGES } from "./groups.js"
import { bodyOf, inputOf } from "./retention.js"
import type { Input, Rebuild } from "./stored.js"

/** A document's run. Its `results` are those that the document serves, whichever run made them. */
export interface View extends Reader.RunView {
  /** Oldest first. Only the last can be active or failed. */
  readonly rebuilds?: ReadonlyArray<Reader.RunView> | undefined
}

/** A stage, and the run in which it stands so. */
export interface Origin {
  readonly run: Model.Run
  readonly stage: Model.StageProgress
  readonly result: unknown
}

export const rebuildOf = (run: Model.Run): Rebuild | undefined => inputOf(run)?.rebuild

const listedBy = ({ run, subject }: Reader.RunView): ReadonlyArray<string> =>
  (run.state === "completed" && subject?.run === run.id && bodyOf(subject).rebuilds) || []

const namesIn = (views: ReadonlyArray<Reader.RunView>): Array<string> => [
  ...new Set(views.flatMap(({ run }) => run.stages.map(({ name }) => name)))
]

/** Oldest first. */
const passesOf = (view: View, name: string): Array<Origin> =>
  [view, ...(view.rebuilds ?? [])].flatMap(({ results, run }) =>
    run.stages.filter((stage) => stage.name === name).map((stage) => ({ run, stage, result: results[name] }))
  )

/** Where the result that the document serves for this stage was made. */
export const originOf = (view: View, name: string): Origin | undefined =>
  passesOf(view, name).findLast(({ stage }) => stage.state === "succeeded")

/** The run whose settings are the document's: a backfill of pages adds its range to them. */
export const settingRun = (view: View): Model.Run => originOf(view, PAGES)?.run ?? view.run

const overlay = (view: View): View => {
  const origins = namesIn(view.rebuilds ?? []).flatMap((name) => originOf(view, name) ?? [])
  const rebuilt = Object.fromEntries(origins.map(({ result, stage }) => [stage.name, result]))
  return { ...view, results: { ...view.results, ...rebuilt } }
}

/** Reads again only if one of these documents has rebuilds. */
export const attach = (
  reader: Reader.Service,
  views: ReadonlyArray<Reader.RunView>
): Effect.Effect<ReadonlyArray<View>, Store.StoreError> => {
  const lists = views.map(listedBy)
  const ids = lists.flat()
  if (ids.length === 0) return Effect.succeed(views)
  return Effect.map(reader.runs({ ids }), (found) => {
    const byId = new Map(found.map((view) => [view.run.id, view]))
    return views.map((view, index) => {
      const rebuilds = (lists[index] ?? []).flatMap((id) => byId.get(id) ?? [])
      return rebuilds.length > 0 ? overlay({ ...view, rebuilds }) : view
    })
  })
}

/** The run's stages, each as it was last built, and then those that were backfilled. */
export const stagesOf = (view: View): ReadonlyArray<Model.StageProgress> =>
  view.rebuilds
    ? namesIn([view, ...view.rebuilds]).flatMap((name) => originOf(view, name)?.stage ?? [])
    : view.run.stages

/** The stages that rejected the input in a rebuild, and have not passed it since. */
export const rejectionsOf = (view: View): Array<Origin> =>
  namesIn(view.rebuilds ?? []).flatMap((name) => {
    const last = passesOf(view, name).findLast(({ stage }) => stage.state === "succeeded" || stage.state === "rejected")
    return last?.stage.state === "rejected" ? [last] : []
  })

/** A stage before validate that has rejected the input since the document completed. */
export const closedGate = (view: View): Model.StageProgress | undefined =>
  rejectionsOf(view).find(({ run, stage }) => rebuildOf(run)?.gates.includes(stage.name))?.stage

/** The rebuild that is active or failed, if there is one. */
export const openOf = ({ rebuilds }: View): Model.Run | undefined => rebuilds?.find(({ run }) => Rules.isOpen(run))?.run

/** The rebuilds that still bear on what the document serves. The others remain in its history. */
export const stillNeeded = (view: View): Array<string> => {
  const origins = [...stagesOf(view).map(({ name }) => originOf(view, name)), ...rejectionsOf(view)]
  return (view.rebuilds ?? []).map(({ run }) => run.id).filter((id) => origins.some((origin) => origin?.run.id === id))
}

/** True of a preview stage that ended with a warning in place of its artifact. */
export const lacksPreview = (preview: unknown): boolean => artifactsOf(["preview"], { preview }).length === 0

/** A worker that cannot draw the document fails a rebuild, where success would take away the preview that it has. */
export const keepPreview = <A>({ rebuild }: Input, result: A): Effect.Effect<A, Discard> =>
  rebuild && rebuild.causes.preview !== "incomplete" && lacksPreview(result)
    ? new Discard({
        fault: "environment",
        reason: "preview_unavailable",
        message: 'This worker lacks what draws the document, so its old preview stays. Run "docflow doctor" beside it.'
      })
    : Effect.succeed(result)

/** The parts of a change that cancel the open rebuild. */
export const stop = (
  engine: Engine.Service,
  view: View,
  reason: string,
  author: Event.Author
): ReturnType<Engine.Service["steer"]> => {
  const open = openOf(view)
  return open ? engine.steer(open, { _tag: "Cancel", reason, ...author }) : Effect.succeed([])
}
