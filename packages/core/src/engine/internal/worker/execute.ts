/** One attempt of a handler: decode what it is given, run it, and encode what it returns. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type * as Schema from "effect/Schema"
import type * as Engine from "../../Engine.js"
import type { Ending } from "../../Event.js"
import type { Notes, Progress } from "../../Model.js"
import { Discard, type Outcome, Retry } from "../../Outcome.js"
import type { Claim } from "../../Store.js"
import * as Text from "../../Text.js"
import type { Context, Handler } from "../../Workflow.js"
import * as Json from "../json.js"
import { type Outputs, outputsOf } from "../outputs.js"

const MAX_NOTES = 32
const MAX_NOTE_LENGTH = 500
const MAX_ITEMS = 100_000
const MAX_ITEMS_LENGTH = 32 * 2 ** 20

/** What a handler has said about its attempt so far. */
export interface Reported {
  notes?: Notes
  progress?: Progress
}

const boundNotes = (notes: Notes): Notes =>
  Object.fromEntries(
    Object.entries(notes)
      .filter(([, value]) => typeof value === "string" || typeof value === "boolean" || Number.isFinite(value))
      .slice(0, MAX_NOTES)
      .map(([name, value]) => [
        Text.clean(name, 100),
        typeof value === "string" ? Text.clean(value, MAX_NOTE_LENGTH) : value
      ])
  )

const boundProgress = ({ done, message, total }: Progress): Progress => ({
  done: Number.isFinite(done) ? done : 0,
  total: Number.isFinite(total) ? total : undefined,
  message: typeof message === "string" ? Text.clean(message, MAX_NOTE_LENGTH) : undefined
})

/** Code and stored data disagree. Trying again cannot help until one of them is mended. */
const mismatch = (reason: string, message: string): Effect.Effect<never, Discard> =>
  Effect.fail(new Discard({ fault: "environment", reason, message }))

const NO_OUTPUT: Effect.Effect<Ending> = Effect.succeed({ _tag: "Success", output: null })

const succeed = (output: Schema.Schema<unknown> | undefined, value: unknown): Effect.Effect<Ending, Discard> => {
  if (output === undefined) return NO_OUTPUT
  const encoded = Json.encode(output, value)
  return Either.isLeft(encoded)
    ? mismatch("invalid_output", `The stage's output ${encoded.left}.`)
    : Effect.succeed({ _tag: "Success", output: encoded.right })
}

const fanOut = (item: Schema.Schema<unknown>, values: ReadonlyArray<unknown>): Effect.Effect<Ending, Discard> => {
  if (values.length > MAX_ITEMS) return mismatch("too_many_items", `A stage may have up to ${MAX_ITEMS} items.`)
  const items = Either.all(values.map((value) => Json.encode(item, value)))
  if (Either.isLeft(items)) return mismatch("invalid_output", `An item ${items.left}.`)
  return JSON.stringify(items.right).length > MAX_ITEMS_LENGTH
    ? mismatch("too_many_items", `A stage's items may total ${MAX_ITEMS_LENGTH / 2 ** 20} MiB of JSON.`)
    : Effect.succeed({ _tag: "FanOut", items: items.right })
}

const contextOf = ({ job, run }: Claim, input: unknown, reported: Reported): Context<unknown> => ({
  input,
  run: run.id,
  tenant: run.tenant,
  attempt: job.attempt,
  note: (notes) =>
    Effect.sync(() => {
      reported.notes = boundNotes({ ...reported.notes, ...notes })
    }),
  progress: (progress) =>
    Effect.sync(() => {
      reported.progress = boundProgress(progress)
    })
})

export const execute = <R>(
  engine: Engine.Service,
  handler: Handler<R>,
  claim: Claim,
  reported: Reported
): Effect.Effect<Ending, Outcome, R> =>
  Effect.suspend(() => {
    const { job, results: stored, run } = claim
    const input = Json.decode(handler.input, run.input)
    if (Either.isLeft(input)) return mismatch("undecodable_input", `The input ${input.left}.`)
    const context = contextOf(claim, input.right, reported)
    const finish = (value: unknown): Effect.Effect<Ending, Discard> => succeed(handler.output, value)

    if (job.item) {
      const item = handler.fanOut ? Json.decode(handler.fanOut.item, job.item.value) : Either.left("has no handler")
      if (Either.isLeft(item)) return mismatch("undecodable_input", `Item ${job.item.number} ${item.left}.`)
      return Effect.flatMap(handler.run({ ...context, item: item.right, index: job.item.number - 1 }), finish)
    }
    const proceed = (results: Outputs): Effect.Effect<Ending, Outcome, R> => {
      if (Either.isLeft(results)) return mismatch("undecodable_input", results.left)
      const attempt = Object.assign(context, { results: results.right })
      if (handler.fanOut === undefined) return Effect.flatMap(handler.run(attempt), finish)
      const { item, items } = handler.fanOut
      return Effect.flatMap(items(attempt), (values) => fanOut(item, values))
    }
    if (handler.parents.length === 0) return proceed(Either.right({}))
    return Effect.matchEffect(outputsOf(engine.items, handler.parents, run, stored), {
      onFailure: ({ message }) => Effect.fail(new Retry({ reason: "store_unavailable", message })),
      onSuccess: proceed
    })
  })
