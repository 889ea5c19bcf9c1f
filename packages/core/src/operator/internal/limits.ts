/** Checks what is asked of a queue, and applies it to the queue's settings. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { lengthOf } from "../../documents/internal/time.js"
import { InvalidInput, QueueSettings } from "../../engine/index.js"

type Settings = QueueSettings.QueueSettings

/** No stretch of time as long as `per` sees more than `count` attempts begin. */
export interface Rate {
  readonly count: number
  readonly per: Duration.DurationInput
}

/** Each holds across all workers together. */
export interface Limits {
  readonly concurrency?: number | null | undefined
  readonly rate?: Rate | null | undefined
  /** For each tenant. Jobs that have no tenant count as one more. */
  readonly tenantConcurrency?: number | null | undefined
  readonly tenantRate?: Rate | null | undefined
  /** Tenants take turns. A limit for each tenant implies it. */
  readonly fair?: boolean | null | undefined
}

/** `null` and `false` clear a setting. */
export type Patch = { readonly [Name in keyof Settings]?: Settings[Name] | null }

const COUNT = "a whole number from 1 to 1,000,000,000"
const RATE = `a count, ${COUNT}, per a time from 1 ms to 31 days`
const EXPECTED: Readonly<Record<keyof Limits, string>> = {
  concurrency: COUNT,
  rate: RATE,
  tenantConcurrency: COUNT,
  tenantRate: RATE,
  fair: "true or false"
}
/** As for a worker's own setting. */
const MAX_SCALE = 100_000

const isSettings = Schema.is(QueueSettings.QueueSettings)
const isLimit = (name: string): name is keyof Limits => Object.hasOwn(EXPECTED, name)

export const checkScale = (scale: number | null): Effect.Effect<Patch, InvalidInput> =>
  scale === null || (Number.isInteger(scale) && scale >= 1 && scale <= MAX_SCALE)
    ? Effect.succeed({ scale })
    : new InvalidInput({ message: "A queue's scale must be a whole number from 1 to 100,000. To stop it, pause it." })

const rateOf = ({ count, per }: Rate): QueueSettings.Rate => ({ count, perMs: Math.ceil(lengthOf(per)) })

export const checkLimits = Effect.fnUntraced(function* (limits: Limits): Effect.fn.Return<Patch, InvalidInput> {
  let patch: Patch = {}
  for (const name of Object.keys(limits)) {
    if (!isLimit(name)) {
      const known = Object.keys(EXPECTED).join(", ")
      return yield* new InvalidInput({ message: `There is no limit ${JSON.stringify(name)}. Use: ${known}.` })
    }
    const given = limits[name]
    const one = { [name]: given !== null && typeof given === "object" ? rateOf(given) : given }
    if (given !== null && !isSettings(one)) {
      return yield* new InvalidInput({ message: `A queue's ${name} must be ${EXPECTED[name]}.` })
    }
    if (given !== undefined) patch = { ...patch, ...one }
  }
  return patch
})

export const patched = (settings: Settings, patch: Patch): Settings =>
  Object.fromEntries(Object.entries({ ...settings, ...patch }).filter(([, value]) => value))

export const same: (a: Settings, b: Settings) => boolean = Schema.equivalence(QueueSettings.QueueSettings)
