/** Pauses or resumes a queue or a schedule. */
import type { VNode } from "preact"
import { post } from "../lib/api.js"
import { Action } from "./Action.js"

interface Props {
  readonly group: "queues" | "cron"
  readonly path: string
  readonly name: string
  readonly paused: boolean
}

export const Toggle = ({ group, name, path, paused }: Props): VNode => {
  const [verb, label] = paused ? (["resume", "Resume"] as const) : (["pause", "Pause"] as const)
  return (
    <Action
      needs={`${group}.${verb}`}
      label={label}
      subject={name}
      run={() => post(`${path}/${verb}`)}
      done={`${label}d ${name}.`}
    />
  )
}
