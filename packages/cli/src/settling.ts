/** Ends a worker's last wait when all that is left is events which it cannot send, and explains any other. */
import { Docflow, Engine, Plan, Reader, Rules, type Store, Text } from "docflow"
import { NodeDocflow } from "docflow/node"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import { type EngineServices, options } from "./installation.js"
import { obstaclesOf } from "./obstacles.js"
import * as Output from "./terminal/Output.js"
import { count, pairs } from "./terminal/text.js"
import { beside } from "./working.js"

/** A wait that is longer is explained, and a hold that is longer is not waited out. */
export const QUIET_MS = 10_000
const POLL_MS = 500
/** Runs that are read first, to spare reading them all. */
const SAMPLE = 20

type Settling<A> = Effect.Effect<A, Store.StoreError, EngineServices | Output.Output>

const isScheduled = (view: Reader.RunView, now: number): boolean =>
  Rules.phaseOf(view) === "queued" && view.jobs.every(({ at }) => at > now)

const waitingFor = ({ run }: Reader.RunView): string => {
  const { name, reason, message } = run.stages.find(({ state }) => state === "pending") ?? {}
  const subject = run.subject ? { [run.subject.kind]: run.subject.id } : { job: run.id }
  return `Waiting for ${pairs({ ...subject, stage: name, reason, message })}`
}

/** Until this process's worker is among the live ones, it may seem that none can take a job. */
const hasJoined: Settling<boolean> = Effect.gen(function* () {
  const name = Text.clean(NodeDocflow.workerName(yield* Effect.orDie(options)), 80)
  return (yield* (yield* Reader.Reader).workers).some(({ id }) => id.startsWith(`${name}#`))
})

/** Waits for `idle`, which is about the runs that `filter` matches. */
export const settle = Effect.fnUntraced(function* (
  idle: Effect.Effect<void, Store.StoreError>,
  filter: Reader.RunFilter
): Effect.fn.Return<void, Store.StoreError, EngineServices | Output.Output> {
  const [engine, reader] = yield* Effect.all([Engine.Engine, Reader.Reader])
  const plans = yield* engine.plans
  const hooksOf = (names: ReadonlyArray<string>): Array<string> =>
    plans.flatMap((plan) => (names.includes(plan.workflow) ? Plan.hooksOf(plan) : [])).map(({ workflow }) => workflow)
  const announcing = hooksOf([Docflow.DEFAULT_WORKFLOW])
  const workflows = filter.workflows && [...filter.workflows, ...hooksOf(filter.workflows)]
  const active = (limit?: number): Settling<Array<Reader.RunView>> =>
    Effect.zipWith(reader.runs({ ...filter, workflows, states: ["active"], limit }), reader.now, (views, now) =>
      views.filter((view) => !isScheduled(view, now))
    )

  /** Each event's obstacles, unless something else is left to wait for. */
  const stranded = Effect.fnUntraced(function* (limit?: number) {
    const views = yield* active(limit)
    if (!views.every(({ run }) => announcing.includes(run.workflow))) return undefined
    const obstacles = yield* obstaclesOf(views, (yield* reader.now) + QUIET_MS)
    return obstacles.every((notes) => notes.length > 0) ? obstacles : undefined
  })
  const giveUp = Effect.gen(function* () {
    yield* Effect.sleep(POLL_MS)
    const events = (yield* stranded(SAMPLE)) && (yield* hasJoined) ? yield* stranded() : undefined
    if (!events?.length) return false
    const pending = `Left pending for a later worker: ${count(events.length, "event")}.`
    yield* Output.note([pending, ...new Set(events.flat())].join(" "))
    return true
  })

  let said = ""
  const explain = Effect.gen(function* () {
    const before = yield* active(SAMPLE)
    yield* Effect.sleep(QUIET_MS)
    const isUnmoved = ({ run }: Reader.RunView): boolean => before.some((earlier) => earlier.run.id === run.id)
    const views = yield* active(SAMPLE)
    const view = views.findLast(({ run }) => !announcing.includes(run.workflow)) ?? views.at(-1)
    if (view === undefined || views.length !== before.length || !views.every(isUnmoved)) return
    const reason = [waitingFor(view), ...(yield* obstaclesOf([view])).flat()].join(" ")
    if (reason !== said) yield* Output.note(reason)
    said = reason
  })
  // `idle` outlasts an outage, and reports any other trouble with the store.
  const gaveUp = Effect.repeat(
    Effect.orElseSucceed(giveUp, () => false),
    { until: (done) => done }
  )
  const explaining = Effect.forever(Effect.ignore(Effect.retry(explain, Schedule.spaced(QUIET_MS))))
  yield* beside(explaining, Effect.raceFirst(idle, gaveUp))
})
