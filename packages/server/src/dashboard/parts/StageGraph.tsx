/** A run's stages as a list, placed over a drawing of their edges. */
import type { VNode } from "preact"
import { count, relative } from "../lib/format.js"
import { layOut, type Placed } from "../lib/layout.js"
import type { Doc, Explanation, Job } from "../lib/types.js"
import { toneOf } from "./Values.js"

export type Stages = Doc["stages"] | Job["stages"]
type Stage = Stages[string]

/** The share of a column that a stage takes. Edges bend in the rest. */
const WIDTH = 0.8

const edgeOf = (from: Placed, to: Placed): string => {
  const [start, end, bend] = [from.lane + 0.5, to.lane + 0.5, to.column - (1 - WIDTH) / 2]
  return `M${from.column + WIDTH} ${start}H${to.column - 1 + WIDTH}C${bend} ${start} ${bend} ${end} ${to.column} ${end}`
}

const detailOf = (stage: Stage): string => {
  const { attempts, nextAttemptAt, state } = stage
  const progress = ("items" in stage && stage.items) || stage.progress
  if (nextAttemptAt) return `${state} ${relative(nextAttemptAt)}`
  if (progress?.total && state !== "succeeded") return `${state}, ${count(progress.done)} of ${count(progress.total)}`
  return attempts > 1 ? `${state}, try ${attempts}` : state
}

export const StageGraph = ({ graph, stages }: Pick<Explanation, "graph"> & { readonly stages: Stages }): VNode => {
  const placed = layOut(graph)
  const width = Math.max(...placed.map(({ column }) => column)) + WIDTH
  const lanes = Math.max(...placed.map(({ lane }) => lane)) + 1
  return (
    <div class="scroll padded">
      <div class="graph" style={{ "--columns": width, "--lanes": lanes, "--width": WIDTH }}>
        <svg viewBox={`0 0 ${width} ${lanes}`} preserveAspectRatio="none" aria-hidden="true">
          {placed.flatMap((to) =>
            placed
              .filter(({ stage }) => to.after.includes(stage))
              .map((from) => (
                <path
                  key={`${from.stage} ${to.stage}`}
                  d={edgeOf(from, to)}
                  class={stages[from.stage]?.state === "succeeded" ? "passed" : undefined}
                />
              ))
          )}
        </svg>
        <ol>
          {placed.map(({ column, lane, stage: name }) => {
            const stage = stages[name] ?? { state: "waiting", attempts: 0 }
            return (
              <li key={name} class={toneOf(stage.state)} style={{ "--column": column, "--lane": lane }}>
                <strong class="clip" title={name}>
                  {name}
                </strong>
                <span class="status small clip" title={stage.reason}>
                  {detailOf(stage)}
                </span>
              </li>
            )
          })}
        </ol>
      </div>
    </div>
  )
}

/** The same in the space of a table's cell. */
export const StageStrip = ({ stages }: { readonly stages: Stages }): VNode => {
  const all = Object.entries(stages)
  const text = all.map(([name, { state }]) => `${name}: ${state}`).join("\n")
  return (
    <span class="strip" role="img" aria-label={text} title={text}>
      {all.map(([name, { state }]) => (
        <i key={name} class={toneOf(state)} />
      ))}
    </span>
  )
}
