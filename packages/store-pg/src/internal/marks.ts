/** The words by which an index finds a run, so that a search need not parse every run's JSON. */
import type { Model } from "docflow"

export const tagMark = (tag: string): string => `tag:${tag}`
export const reasonMark = (reason: string): string => `reason:${reason}`
export const stageMark = (name: string, state: Model.StageProgress["state"]): string => `${state}:${name}`

/** These runs' stages have no marks: they change too often, or all say the same. */
export const UNMARKED: ReadonlyArray<Model.RunState> = ["active", "completed"]

/** As a JSON array, if there are any. */
export const marksOf = ({ options, reason, stages, state }: Model.Run): string | undefined => {
  const marks = options?.tags?.map(tagMark) ?? []
  if (reason !== undefined) marks.push(reasonMark(reason))
  const isMarked = !UNMARKED.includes(state)
  for (const stage of stages) {
    if (stage.reason !== undefined && stage.reason !== reason) marks.push(reasonMark(stage.reason))
    if (isMarked) marks.push(stageMark(stage.name, stage.state))
  }
  return marks.length > 0 ? JSON.stringify(marks) : undefined
}
