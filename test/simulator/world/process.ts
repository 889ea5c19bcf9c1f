/** The program that each simulated process runs: the real Engine, Docflow service and worker, on its own ports. */
import {
  Blobs,
  Converter,
  Docflow,
  Engine,
  Ids,
  Notifier,
  Operations,
  type Queues,
  Reader,
  Store,
  Worker
} from "docflow"
import { MemoryBlobs, MemoryStore } from "docflow/store-memory"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import * as HashSet from "effect/HashSet"
import * as Logger from "effect/Logger"
import * as Random from "effect/Random"
import * as Runtime from "effect/Runtime"
import { FloodSize } from "../../../packages/core/src/engine/internal/worker/settings.js"
import { DEADLINE_MS, LEASE_MS, MAX_SNOOZE_MS, QUEUE } from "../history.js"
import { mount } from "../ports/blobs.js"
import { makeConverter } from "../ports/converter.js"
import { makeJobs } from "../ports/jobs.js"
import { makeNotifier } from "../ports/notifier.js"
import { connect } from "../ports/store.js"
import { makeScan, makeTasks } from "../ports/tasks.js"
import { runtime } from "./database.js"
import { forever, type Host } from "./host.js"
import type { World } from "./world.js"

export interface Services {
  readonly docflow: Docflow.Service
  readonly engine: Engine.Service
  readonly tasks: () => ReturnType<typeof makeTasks>
  readonly jobs: () => ReturnType<typeof makeJobs>
  readonly queues: Effect.Effect<Queues.Service>
  readonly runtime: Runtime.Runtime<never>
}

/** What a misconfigured process has that the others do not. */
export type Mismatch = "blobs" | "database"

export const GRACE_MS = 300

const program = Effect.fnUntraced(function* (
  world: World,
  host: Host,
  onOpen: (services: Services) => void,
  mismatch: Mismatch | undefined
) {
  const { concurrency, gatherMs, maxAttempts, scan, stopEvents } = world.history.setup
  const { reader, store } = mismatch === "database" ? yield* MemoryStore.make() : connect(world, host)
  const ports = Context.make(Store.Store, store).pipe(
    Context.add(Reader.Reader, reader),
    Context.add(Blobs.Blobs, mismatch === "blobs" ? yield* MemoryBlobs.make : mount(world, host)),
    Context.add(Converter.Converter, makeConverter(world, host)),
    Context.add(Notifier.Notifier, yield* makeNotifier(world, host, store))
  )
  const engine = yield* Effect.provide(Engine.make, ports)
  const context = Context.add(ports, Engine.Engine, engine)
  const policy = { maxAttempts, delay: 200, deadline: DEADLINE_MS, maxSnooze: MAX_SNOOZE_MS }
  const docflow = yield* Effect.provide(
    Docflow.make({
      events: stopEvents ? ["rejected", "failed", "cancelled"] : [],
      stages: scan ? makeScan(world, host, policy) : undefined,
      retry: { validate: policy, preview: policy, metadata: policy, finalize: policy, notify: policy }
    }),
    context
  )
  const tasks = () => makeTasks(world, host, policy)
  let defined: ReturnType<typeof makeJobs> | undefined
  const jobs = () => {
    defined ??= makeJobs(world, host, policy)
    return defined
  }
  const steering = Effect.provide(
    Effect.map(Operations.make({ knownQueues: [QUEUE] }), ({ queues }) => queues),
    context
  )
  onOpen({ docflow, engine, tasks, jobs, queues: steering, runtime: yield* Effect.runtime<never>() })

  const options = { name: host.name, lease: LEASE_MS, grace: GRACE_MS, gather: gatherMs }
  if (host.spec.role === "client") return yield* forever
  if (host.spec.role === "tasks") {
    return yield* Effect.provide(Worker.run([tasks()], { ...options, queues: { default: concurrency } }), context)
  }
  if (host.spec.role === "jobs") {
    const { batch, chore, cron } = jobs()
    const working = Worker.run([chore, batch], { ...options, cron, queues: { [QUEUE]: concurrency } })
    return yield* Effect.provide(working, context)
  }
  const queues = { validation: concurrency, conversion: concurrency, metadata: concurrency, notification: concurrency }
  return yield* docflow.work({ ...options, queues })
}, Effect.scoped)

export const launch = (world: World, host: Host, onOpen: (services: Services) => void, mismatch?: Mismatch) => {
  const dice = world.diceFor(`entropy ${host.name}`)
  const digits = () =>
    dice
      .below(2 ** 32)
      .toString(16)
      .padStart(8, "0")
  const logger = Logger.make(({ annotations, cause, message }) => {
    const text = [message, Cause.isEmpty(cause) ? [] : Cause.pretty(cause), ...annotations].flat().join(" ")
    world.say(host.name, () => `log: ${text}`)
    world.announce("logged", { text })
  })
  const main = program(world, host, onOpen, mismatch).pipe(
    Effect.provideService(Ids.Entropy, () => digits() + digits()),
    Effect.provideService(FloodSize, world.history.setup.twoLanes ? 1 : FloodSize.defaultValue()),
    Effect.withClock(host.clock),
    Effect.withRandom(Random.make(dice.below(2 ** 31))),
    Effect.locally(FiberRef.currentLoggers, HashSet.make(logger))
  )
  return Runtime.runFork(runtime, main, { scheduler: host, immediate: false })
}
