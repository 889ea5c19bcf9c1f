/** Starts the HTTP server for a command. Its modules load only then. */
import type * as Options from "@effect/cli/Options"
import type { Docflow } from "docflow"
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { type Failure, optional, parsed, textFlag } from "./commands/definition.js"
import { CommandError } from "./errors.js"
import * as Output from "./terminal/Output.js"

const ADMIN_TOKEN = "DOCFLOW_ADMIN_TOKEN"
/** On loopback too, which a proxy opens to the network. */
const MIN_TOKEN_LENGTH = 16

export const portFlag = (name: string, description: string): Options.Options<number | undefined> =>
  optional(
    parsed(name, "a port from 0 to 65535", (text) =>
      /^\d+$/.test(text) && Number(text) < 65_536 ? Number(text) : undefined
    ),
    "N",
    description
  )

export const hostFlag: Options.Options<string | undefined> = textFlag(
  "host",
  "ADDRESS",
  "Listen here, such as 0.0.0.0, and not only on this machine's loopback"
)

/** It is no flag, since any user of the machine can read a command line. */
const readAdminToken: Effect.Effect<Redacted.Redacted<string> | undefined, CommandError> = Effect.gen(function* () {
  const token = (yield* Effect.orDie(Config.withDefault(Config.string(ADMIN_TOKEN), ""))).trim()
  if (token === "") return undefined
  if (!/^[!-~]+$/.test(token)) {
    return yield* new CommandError({ message: `${ADMIN_TOKEN} must be ASCII with no spaces, to fit in a header.` })
  }
  if (token.length < MIN_TOKEN_LENGTH) {
    const message = `${ADMIN_TOKEN} could be guessed. Give it ${MIN_TOKEN_LENGTH} characters or more.`
    return yield* new CommandError({ message })
  }
  return Redacted.make(token)
})

/** Gives the URL. */
export const listen = Effect.fnUntraced(function* (
  routes: "make" | "makeProbes",
  port: number,
  host: string | undefined
): Effect.fn.Return<string, Failure, Docflow.Docflow | Output.Output | Scope.Scope> {
  const adminToken = yield* readAdminToken
  const { Server } = yield* Effect.promise(() => import("docflow/server"))
  const url = yield* Server.listen(Server[routes]({ adminToken }), { host, port })
  const first = routes === "make" && adminToken === undefined ? yield* Server.firstToken : undefined
  if (first) {
    yield* Output.note(`Made the token "${first.name}", which is shown only now: ${Redacted.value(first.secret)}`)
    yield* Output.note(`This link opens the dashboard with it: ${url}/#token=${Redacted.value(first.secret)}`)
  }
  return url
})
