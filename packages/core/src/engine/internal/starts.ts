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

const UNSEEN: Keys.Standing = { exists: false }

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

/** The first round assumes that every key is free, so a start that meets no other reads nothing. */
const commitSeeds = Effect.fnUntraced(function* (
  { commits, plans, reader }: Dependencies,
  own: Startable<never>["plan"],
  seeds: ReadonlyArray<Rules.Seed>
): Effect.fn.Return<Array<Start.Started>, StoreError> {
  const rivals = new Map<string, string>()
  let standingOf = (_seed: Rules.Seed): Keys.Standing => UNSEEN
  for (let open = seeds.some(Keys.isLong) ? yield* Effect.forEach(seeds, Keys.shorten) : seeds; open.length > 0; ) {
    const current = yield* plans.current(own)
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
    const changes = sending.map((seed) => changeOf(current, seed, standingOf(seed)))
    const applied = changes.length > 0 ? yield* commits.starts(changes) : []
    open = [...sending.filter((_, index) => !applied[index]), ...later]
    if (open.length === 0) break
    plans.forget(own.workflow)
    standingOf = yield* Keys.survey(reader, own.workflow, open)
  }
  return seeds.map(({ id }) => ({ run: rivals.get(id) ?? id, created: !rivals.has(id) }))
})

export const makeStarts = (dependencies: Dependencies): Pick<Service, "start" | "startMany"> => {
  const seedOf = <Input>(
    workflow: Startable<Input>,
    value: Input,
    options: Start.StartOptions
  ): Either.Either<Rules.Seed, InvalidInput> =>
    Either.flatMap(encodeInput(workflow, value), (input) =>
      Either.map(Start.check(withDefaults(workflow.defaults?.(value), options)), ({ due, options, tenant }) => ({
        id: dependencies.newId(),
        input,
        tenant,
        options,
        due
      }))
    )

  const commit = (
    { plan }: Pick<Startable<never>, "plan">,
    seeds: ReadonlyArray<Rules.Seed>
  ): Effect.Effect<Array<Start.Started>, StoreError> =>
    starting(plan.workflow, (stamp) => commitSeeds(dependencies, plan, seeds.map(stamp)))

  return {
    start: (workflow, input, options = {}) =>
      Effect.suspend(() => seedOf(workflow, input, options)).pipe(
        Effect.flatMap((seed) => commit(workflow, [seed])),
        Effect.map((started) => Arr.unsafeGet(started, 0))
      ),
    startMany: Effect.fnUntraced(function* (workflow, starts) {
      const seeds: Array<Rules.Seed> = []
      for (const start of starts) {
        const seed = seedOf(workflow, start.input, start)
        if (Either.isRight(seed)) seeds.push(seed.right)
        else return yield* new InvalidInput({ message: `At index ${seeds.length}: ${seed.left.message}` })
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
