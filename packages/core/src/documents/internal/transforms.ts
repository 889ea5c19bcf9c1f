/** The transforms that an installation's workers have had, so that a process without their code knows them. */
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import type { Engine, Model, Store } from "../../engine/index.js"
import { artifactsOf } from "./files.js"
import type { Dependencies } from "./intake.js"
import type { Transforms } from "./stored.js"

const KIND = "transforms"

/** By stage. The last is that of the last worker to start. */
const Declared = Schema.Record({ key: Schema.String, value: Schema.NonEmptyArray(Schema.String) })

export interface Known {
  /** Of the last worker to start. */
  readonly declared: Transforms
  /** The same, unless this process has one that no worker has had yet, and so is ahead of them. */
  readonly wanted: Transforms
}

const load = ({
  reader,
  workflow
}: Dependencies): Effect.Effect<{ readonly revision: number; readonly all: typeof Declared.Type }, Store.StoreError> =>
  Effect.map(reader.records({ kind: KIND, id: workflow.plan.workflow }), ([record]) => ({
    revision: record?.revision ?? 0,
    all: Schema.decodeUnknownSync(Declared)(record?.body ?? {})
  }))

export const read = (dependencies: Dependencies): Effect.Effect<Known, Store.StoreError> =>
  Effect.map(load(dependencies), ({ all }) => {
    const declared = Record.map(all, (list) => list.at(-1) ?? list[0])
    const ahead = Record.filter(dependencies.workflow.transforms, (own, stage) => !all[stage]?.includes(own))
    return { declared, wanted: { ...declared, ...ahead } }
  })

/** For a worker that is starting. It speaks only for the stages on its `queues`. */
export const declare = (
  dependencies: Dependencies,
  queues: Readonly<Record<string, number>> | undefined
): Effect.Effect<void, Store.StoreError> => {
  const { plan, transforms } = dependencies.workflow
  const served = plan.stages.filter(({ queue }) => queues === undefined || Object.hasOwn(queues, queue))
  const own = Record.filter(transforms, (_, stage) => served.some(({ name }) => name === stage))
  return dependencies.engine.transact(() =>
    Effect.map(load(dependencies), ({ all, revision }): Engine.Proposal<void> => {
      if (Record.every(own, (transform, stage) => all[stage]?.at(-1) === transform)) return { value: undefined }
      const lists = Record.map(own, (last, stage) => [...(all[stage] ?? []).filter((each) => each !== last), last])
      const record = { kind: KIND, id: plan.workflow, revision: revision + 1, body: { ...all, ...lists } }
      return { change: { record, runs: [] }, value: undefined }
    })
  )
}

const namesTransform = Schema.is(Schema.Struct({ transform: Schema.String }))

/** A key ends in `<transform>.<type>`, or goes on from `<transform>/`. A preview's size may follow the transform. */
export const transformIn = (key: string): string => {
  const [, , , name = "", next] = key.split("/")
  return next === undefined ? name.replace(/(-\d+px)?\.\w+$/, "") : name
}

/** The transform that made a stage's result. */
export const madeWith = (stage: string, results: Model.Results): string | undefined => {
  const result = results[stage]
  if (namesTransform(result)) return result.transform
  const [artifact] = artifactsOf([stage], results)
  return artifact && transformIn(artifact.key)
}
