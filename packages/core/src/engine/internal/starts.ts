/** Starts runs, one or many, in as few commits as their unique keys allow. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { Change } from "../Change.js"
import type { Service } from "../Engine.js"
import { InvalidInput } from "../Errors.js"
import type * as Reader from "../Reader.js"
import * as Rules from "../Rules.js"
import * as Start from "../Start.js"
import type * as Store from "../Store.js"
import type { StoreError } from "../Store.js"
import type { Startable } from "../Workflow.js"
import type { Commits } from "./commits.js"
import * as Json from "./json.js"
import * as Keys from "./keys.js"
import type { Current, Plans } from "./plans.js"
import { starting } from "./telemetry/tracing.js"

const MAX_COMMIT = 1000

export interface Dependencies {
  readonly store: Store.Service
  readonly reader: Reader.Service
  readonly commits: Commits
  readonly plans: Plans
  readonly newId: () => string
}

const first = <A>(values: ReadonlyArray<A>): A => Arr.unsafeGet(values, 0)

const UNSEEN: Keys.Standing = { exists: false }
const unseen = (): Keys.Standing => UNSEEN

export const encodeInput = <Input>(workflow: Startable<Input>, input: Input): Either.Either<unknown, InvalidInput> =>
  Either.mapLeft(
    Json.encode(workflow.input, input),
    (fault) => new InvalidInput({ message: `The input of ${workflow.plan.workflow} ${fault}.` })
  )

const withDefaults = (defaults: Start.StartOptions | undefined, own: Start.StartOptions): Start.StartOptions =>
  defaults === undefined
    ? own
    : {
        ...own,
        priority: own.priority ?? defaults.priority,
        unique: own.unique ?? defaults.unique,
        tags:
          Array.isArray(own.tags) && defaults.tags
            ? [...new Set([...defaults.tags, ...own.tags])]
            : (own.tags ?? defaults.tags)
      }

const changeOf = ({ guard, plan }: Current, seed: Rules.Seed, { record }: Keys.Standing): Change => {
  if (seed.options?.unique === undefined) return { guard, runs: [Rules.begin(plan, seed)] }
  const subject = Keys.refOf(plan.workflow, seed, record)
  return { guard, record: Keys.take(plan.workflow, seed, record), runs: [Rules.begin(plan, { ...seed, subject })] }
}

type Survey = (seed: Rules.Seed) => Keys.Standing

/** One try at each seed that is still to be stored. Gives those that need another, and notes who has others' keys. */
const round = (
  { commits }: Dependencies,
  current: Current,
  open: ReadonlyArray<Rules.Seed>,
  standingOf: Survey,
  rivals: Map<string, string>
): Effect.Effect<Array<Rules.Seed>, StoreError> => {
  const sending: Array<Rules.Seed> = []
  const later: Array<Rules.Seed> = []
  const taken = new Set<string | undefined>()
  for (const seed of open) {
    const { exists, holder } = standingOf(seed)
    const key = Keys.keyOf(seed)
    if (exists) continue
    if (holder !== undefined) rivals.set(seed.id, holder)
    else if (key !== undefined && taken.has(key)) later.push(seed)
    else if (sending.push(seed)) taken.add(key)
  }
  if (sending.length === 0) return Effect.succeed(later)
  const changes = sending.map((seed) => changeOf(current, seed, standingOf(seed)))
  return Effect.map(commits.starts(changes), (applied) => sending.filter((_, index) => !applied[index]).concat(later))
}

/** The first round assumes that every key is free, so a start that meets no other reads nothing. */
const commitSeeds = (
  dependencies: Dependencies,
  own: Startable<never>["plan"],
  seeds: ReadonlyArray<Rules.Seed>
): Effect.Effect<Array<Start.Started>, StoreError> => {
  const { plans, reader } = dependencies
  const rivals = new Map<string, string>()
  const settle = (
    open: ReadonlyArray<Rules.Seed>,
    standingOf: Survey
  ): Effect.Effect<Array<Start.Started>, StoreError> =>
    Effect.flatMap(
      Effect.flatMap(plans.current(own), (current) => round(dependencies, current, open, standingOf, rivals)),
      (left) => {
        if (left.length === 0) {
          return Effect.succeed(seeds.map(({ id }) => ({ run: rivals.get(id) ?? id, created: !rivals.has(id) })))
        }
        plans.forget(own.workflow)
        return Effect.flatMap(Keys.survey(reader, own.workflow, left), (survey) => settle(left, survey))
      }
    )
  return seeds.some(Keys.isLong)
    ? Effect.flatMap(Effect.forEach(seeds, Keys.shorten), (short) => settle(short, unseen))
    : settle(seeds, unseen)
}

export const makeStarts = (dependencies: Dependencies): Pick<Service, "start" | "startMany"> => {
  const seedOf = <Input>(
    workflow: Startable<Input>,
    value: Input,
    given: Start.StartOptions
  ): Rules.Seed | InvalidInput => {
    const input = encodeInput(workflow, value)
    if (Either.isLeft(input)) return input.left
    const defaults = workflow.defaults?.(value)
    if (defaults && Either.isLeft(defaults)) return defaults.left
    const checked = Start.check(withDefaults(defaults?.right, given))
    if (Either.isLeft(checked)) return checked.left
    const { due, options, tenant } = checked.right
    return { id: dependencies.newId(), input: input.right, tenant, options, due }
  }

  const commit = (
    { plan }: Pick<Startable<never>, "plan">,
    seeds: ReadonlyArray<Rules.Seed>
  ): Effect.Effect<Array<Start.Started>, StoreError> =>
    starting(plan.workflow, (stamp) => commitSeeds(dependencies, plan, seeds.map(stamp)))

  return {
    start: (workflow, input, options = {}) =>
      Effect.suspend((): Effect.Effect<Start.Started, InvalidInput | StoreError> => {
        const seed = seedOf(workflow, input, options)
        return seed instanceof InvalidInput ? seed : Effect.map(commit(workflow, [seed]), first)
      }),
    startMany: Effect.fnUntraced(function* (workflow, starts) {
      const seeds: Array<Rules.Seed> = []
      for (const start of starts) {
        const seed = seedOf(workflow, start.input, start)
        if (seed instanceof InvalidInput)
          return yield* new InvalidInput({ message: `At index ${seeds.length}: ${seed.message}` })
        seeds.push(seed)
      }
      const chunks = Arr.chunksOf(seeds, MAX_COMMIT)
      // The store works on one chunk while the next is made ready. Of two starts with one key, the first must win.
      const inOrder = seeds.some(Keys.keyOf) || (yield* dependencies.store.inTransaction)
      const started = yield* Effect.forEach(chunks, (chunk) => commit(workflow, chunk), {
        concurrency: inOrder ? 1 : 3
      })
      return started.flat()
    })
  }
}
