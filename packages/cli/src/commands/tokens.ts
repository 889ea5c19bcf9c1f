/** Makes, lists and revokes the HTTP API's tokens. */
import * as Command from "@effect/cli/Command"
import * as Options from "@effect/cli/Options"
import { Access, type Tokens } from "docflow"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as Installation from "../installation.js"
import * as Output from "../terminal/Output.js"
import { pairs } from "../terminal/text.js"
import { type AnyCommand, authorFlag, nameArgument as name, parsed, textFlag } from "./definition.js"
import { emptyListing } from "./listing.js"

const ROLES = `one or more of ${Access.Role.literals.join(", ")}, with commas between`

const rolesOf = (text: string): ReadonlyArray<Access.Role> | undefined => {
  const roles = [...new Set(text.split(",").map((role) => role.trim()))]
  return roles.every(Schema.is(Access.Role)) ? roles : undefined
}

const lineOf = ({ createdAt, name, roles, tenant }: Tokens.Token): string =>
  pairs({ name, role: roles.join(), tenant, created: createdAt })

const list: AnyCommand = Command.make("tokens", {}, () =>
  Effect.gen(function* () {
    for (const token of yield* (yield* Installation.operations).tokens.list) yield* Output.result(token, lineOf(token))
  }).pipe(Installation.openExistingEngine, Effect.catchTag("NoInstallation", emptyListing))
).pipe(Command.withDescription("List the HTTP API's tokens"))

const create: AnyCommand = Command.make(
  "tokens create",
  {
    name,
    roles: parsed("role", ROLES, rolesOf).pipe(
      Options.withPseudoName("R"),
      Options.withDescription(`What it may do: ${ROLES}`)
    ),
    tenant: textFlag("tenant", "T", "Confine it to this tenant"),
    by: authorFlag
  },
  Effect.fnUntraced(function* ({ by, ...request }) {
    const { secret, ...token } = yield* (yield* Installation.operations).tokens.create({ ...request, ...by })
    yield* Output.result({ ...token, token: Redacted.value(secret) }, Redacted.value(secret))
    yield* Output.note("Keep this token now: only its hash is stored.")
  }, Installation.openEngine)
).pipe(Command.withDescription("Make a token, and print it once"))

const revoke: AnyCommand = Command.make(
  "tokens revoke",
  { name, by: authorFlag },
  Effect.fnUntraced(function* ({ by, name }) {
    const token = yield* (yield* Installation.operations).tokens.revoke(name, by)
    yield* Output.result({ ...token, revoked: true }, `${lineOf(token)} revoked=true`)
  }, Installation.openExistingEngine)
).pipe(Command.withDescription("Refuse a token from now on"))

export const tokens: ReadonlyArray<AnyCommand> = [list, create, revoke]
