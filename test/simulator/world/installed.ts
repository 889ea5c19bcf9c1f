/** Lets a history begin on an installation that has been started before, which is quicker than racing to set one up. */
import type { Change } from "docflow"
import * as Stream from "effect/Stream"
import { Cluster } from "./cluster.js"
import { runSync } from "./database.js"
import { World } from "./world.js"

interface Installation {
  readonly commits: ReadonlyArray<ReadonlyArray<Change.Change>>
  readonly blobs: ReadonlyArray<readonly [string, Uint8Array]>
}

/** What a first start without a webhook writes. */
const firstStart = ({ history }: World): Installation => {
  const processes = [{ name: "installer", role: "client", webhook: false }] as const
  const setup = { ...history.setup, processes, latencyMs: 0, timeSlice: 2048 }
  const world = new World({ seed: 0, setup, steps: [] }, undefined)
  const commits: Array<ReadonlyArray<Change.Change>> = []
  world.observe({ stored: ({ call }) => call.op === "commit" && commits.push(call.changes) })
  const cluster = new Cluster(world)
  while (!cluster.hasOpened) {
    if (world.violation || world.timeline.step(() => {}) !== "ran") throw new Error("The first start failed")
  }
  return { commits, blobs: world.blobs.keys().map((key) => [key, world.blob(key) ?? new Uint8Array()]) }
}

/** By the settings that are part of the plan. */
const installations = new Map<string, Installation>()

export const install = (world: World) => {
  const { maxAttempts, scan = false } = world.history.setup
  const key = `${maxAttempts} ${scan}`
  const installation = installations.get(key) ?? firstStart(world)
  installations.set(key, installation)
  for (const changes of installation.commits) runSync(world.database.memory.store.commit(changes))
  for (const [name, bytes] of installation.blobs) runSync(world.blobs.put(name, Stream.succeed(bytes)))
}
