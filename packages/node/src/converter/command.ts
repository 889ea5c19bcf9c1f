/** Runs external programs, each under a process of the pool that watches it and cleans up after it. */
import { basename, resolve } from "node:path"
import type { Converter, Previews } from "docflow"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { Failure } from "./failure.js"
import type { Budgets } from "./options.js"
import * as Pool from "./pool.js"
import { errorOf, malformed } from "./subprocess.js"

export interface Command<Exit> {
  /** A name on the PATH, or a path. */
  readonly command: string
  /** Passed as they are, with no shell. It runs in an empty folder of its own, so give absolute paths. */
  readonly args: ReadonlyArray<string>
  /** It inherits only the variables that locate programs and libraries. */
  readonly env?: Readonly<Record<string, string>> | undefined
  /** The file, in its working folder, that holds its result. By default the result is what it writes to stdout. */
  readonly output?: string | undefined
  /** What exit codes mean. Unless this says otherwise 0 is `ok`, and any other code is a crash, which is retried. */
  readonly exits?: Readonly<Record<number, Exit | "ok">> | undefined
}

export interface ToolRequest extends Omit<Command<never>, "exits"> {
  /** The exit codes after which there is a result to read. */
  readonly ok: ReadonlyArray<number>
  /** The result is a picture, to be made into a preview like this. */
  readonly rendering: Previews.Rendering | undefined
}

export const Ran = Schema.Struct({ code: Schema.Number, output: Schema.Uint8ArrayFromSelf })
export type Ran = typeof Ran.Type

export interface Running<Exit, E> {
  readonly lane: Pool.Lane
  readonly rendering?: Previews.Rendering | undefined
  readonly onExit: (meaning: Exit, said: string) => E
}

export type Run = <Exit, E>(
  command: Command<Exit>,
  running: Running<Exit, E>
) => Effect.Effect<Ran, E | Converter.ConverterError>

export const makeRun = (budgets: Budgets): Effect.Effect<Run, never, Scope.Scope> =>
  Effect.map(
    Pool.make("tool", budgets),
    (call): Run =>
      Effect.fnUntraced(function* ({ args, command, env, exits, output }, { lane, onExit, rendering }) {
        const name = basename(command)
        const meanings = Object.entries({ 0: "ok" as const, ...exits })
        const ok = meanings.flatMap(([code, meaning]) => (meaning === "ok" ? [Number(code)] : []))
        const request: ToolRequest = {
          command: name === command ? name : resolve(command),
          args,
          env,
          output,
          ok,
          rendering
        }
        const ran = yield* Effect.flatMap(call({ request, lane }), (result) =>
          Effect.mapError(Schema.decodeUnknown(Ran)(result), malformed)
        )
        if (ok.includes(ran.code)) return ran
        const [meaning, said] = [exits?.[ran.code], `${name} ended with code ${ran.code}.`]
        if (meaning === undefined || meaning === "ok")
          return yield* errorOf(new Failure("converter_crashed", said), "error")
        return yield* Effect.fail(onExit(meaning, said))
      })
  )
