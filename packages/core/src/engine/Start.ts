/** How a run may be started, and the limits on that. */
import type * as Duration from "effect/Duration"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import type { Due } from "./Change.js"
import { InvalidInput } from "./Errors.js"
import { millisOf } from "./internal/millis.js"
import { Phase, type RunOptions, type Uniqueness } from "./Model.js"
import { MAX_DELAY_MS } from "./RetryPolicy.js"
import * as Text from "./Text.js"

export const MAX_KEY_LENGTH = 512
/** @internal */
export const MAX_TENANT_LENGTH = 128
const MAX_TAGS = 20
const MAX_PRIORITY = 10

/** Among the runs of one workflow and tenant. */
export interface Unique {
  readonly key: string
  /** The states in which a run keeps others from its key. Default `queued` and `running`. */
  readonly states?: ReadonlyArray<Phase> | undefined
  /** How long after its start it does so at most. By default, no limit. */
  readonly period?: Duration.DurationInput | undefined
}

/** For `start`. */
export interface StartOptions {
  /** An idempotency key: the same as `unique` in every state, for ever. At most 512 characters. Such a run is never pruned. */
  readonly key?: string | undefined
  /** While another run holds the key, a start returns that run. */
  readonly unique?: Unique | undefined
  /** At most 128 characters. */
  readonly tenant?: string | undefined
  /** A whole number from -10 to 10. Higher goes first within a queue. Default 0. */
  readonly priority?: number | undefined
  /** Up to 20, of up to 100 characters each, to search by. */
  readonly tags?: ReadonlyArray<string> | undefined
  /** Not before this time, by the database's clock. */
  readonly runAt?: Date | undefined
  /** Not before this long from now. */
  readonly delay?: Duration.DurationInput | undefined
}

/** What `start` gives. */
export interface Started {
  readonly run: string
  /** False if another run holds the key, and `run` is that one. */
  readonly created: boolean
}

export interface Checked {
  readonly tenant: string | undefined
  readonly options: RunOptions | undefined
  readonly due: Due | undefined
}

/** What is wrong with `text`, unless it is absent or can be stored exactly as it is. */
export const textFault = (name: string, text: string | undefined, max: number): string | undefined =>
  text === undefined || (typeof text === "string" && Text.isClean(text, max))
    ? undefined
    : `The ${name} must be ${Number.isFinite(max) ? `1 to ${max}` : "1 or more"} characters of well-formed text, with no NUL.`

const millis = (duration: Duration.DurationInput | undefined): number | undefined =>
  duration === undefined ? undefined : millisOf(duration)

const uniquenessOf = ({ key, unique }: StartOptions): Uniqueness | undefined => {
  if (key !== undefined) return { key, states: Phase.literals }
  if (unique === undefined) return undefined
  const periodMs = millis(unique.period)
  const bounded = periodMs !== undefined && periodMs <= MAX_DELAY_MS ? periodMs : undefined
  return { key: unique.key, states: unique.states ?? ["queued", "running"], periodMs: bounded }
}

const dueFault = (atMs: number | undefined, delayMs: number | undefined): string | undefined => {
  if (atMs !== undefined && delayMs !== undefined) return "Give runAt or delay, not both."
  if (atMs !== undefined && !(atMs < Date.UTC(10_000, 0))) return "runAt is not a valid date before the year 10000."
  return delayMs !== undefined && delayMs > MAX_DELAY_MS ? "A delay may be ten years at most." : undefined
}

const Span = Schema.declare((input): input is Duration.DurationInput => !Number.isNaN(millisOf(input)))
const Shape = Schema.Struct({
  key: Schema.optional(Schema.String),
  unique: Schema.optional(
    Schema.Struct({ key: Schema.String, states: Schema.optional(Schema.Array(Phase)), period: Schema.optional(Span) })
  ),
  tenant: Schema.optional(Schema.String),
  priority: Schema.optional(Schema.Number),
  tags: Schema.optional(Schema.Array(Schema.String)),
  runAt: Schema.optional(Schema.DateFromSelf),
  delay: Schema.optional(Span)
})
const EXPECTED: Readonly<Record<keyof StartOptions, string>> = {
  key: "text",
  unique: `a key, and perhaps a period and states (${Phase.literals.join(", ")})`,
  tenant: "text",
  priority: "a number",
  tags: "a list of text",
  runAt: "a Date",
  delay: 'a duration, such as 500 or "5 minutes"'
}
const FIELDS = Record.keys(EXPECTED)
const isShaped = Schema.is(Shape)

/** Plain JavaScript can pass anything, and what is stored here is read by every worker. */
const shapeFault = (start: StartOptions): InvalidInput => {
  const field = FIELDS.find((name) => !isShaped({ [name]: start?.[name] }))
  return new InvalidInput({
    message: field ? `The option ${field} must be ${EXPECTED[field]}.` : "Options are an object."
  })
}

const PLAIN = Either.right<Checked>({ tenant: undefined, options: undefined, due: undefined })

const isPlain = (start: StartOptions): boolean =>
  Predicate.isRecord(start) && FIELDS.every((field) => start[field] === undefined)

/** The limits on a key and its tenant keep them within what an index entry can hold. */
export const check = (start: StartOptions): Either.Either<Checked, InvalidInput> => {
  if (isPlain(start)) return PLAIN
  if (!isShaped(start as unknown)) return Either.left(shapeFault(start))
  const { priority = 0, tags = [], tenant } = start
  const unique = uniquenessOf(start)
  const [atMs, delayMs] = [start.runAt?.getTime(), millis(start.delay)]
  const fault =
    textFault("key", unique?.key, start.key === undefined ? Number.POSITIVE_INFINITY : MAX_KEY_LENGTH) ??
    textFault("tenant", tenant, MAX_TENANT_LENGTH) ??
    tags.map((tag) => textFault("tag", tag, 100)).find(Boolean) ??
    dueFault(atMs, delayMs) ??
    (tags.length > MAX_TAGS ? `A run may have up to ${MAX_TAGS} tags.` : undefined) ??
    (Number.isInteger(priority) && Math.abs(priority) <= MAX_PRIORITY
      ? undefined
      : `A priority is a whole number from -${MAX_PRIORITY} to ${MAX_PRIORITY}.`)
  if (fault !== undefined) return Either.left(new InvalidInput({ message: fault }))
  const plain = priority === 0 && tags.length === 0 && unique === undefined
  return Either.right({
    tenant,
    options: plain ? undefined : { priority: priority || undefined, tags: tags.length > 0 ? tags : undefined, unique },
    due: atMs !== undefined ? { atMs: Math.max(atMs, 0) } : delayMs ? { delayMs } : undefined
  })
}
