/** What a command is, and the pieces that commands share. */
import { userInfo } from "node:os"
import * as Args from "@effect/cli/Args"
import * as Command from "@effect/cli/Command"
import * as Options from "@effect/cli/Options"
import type { Usage } from "@effect/cli/Usage"
import { Docflow, type Event, type InvalidInput } from "docflow"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Output } from "../terminal/Output.js"

export interface Failure {
  readonly _tag: string
  readonly message: string
}

/** A name of several words, such as `webhook forget`, makes a subcommand. */
// biome-ignore lint/suspicious/noExplicitAny: a command is invariant in its name and its arguments
export type AnyCommand = Command.Command<any, Output, Failure, any>

export interface Part {
  readonly name: string
  /** The placeholder of a flag that takes a value. */
  readonly value: string | undefined
  readonly repeated: boolean
  readonly optional?: boolean
}

const flatten = (usage: Usage, repeated: boolean): Array<Part> => {
  switch (usage._tag) {
    case "Named":
      return usage.names.map((name) => ({ name, value: Option.getOrUndefined(usage.acceptedValues), repeated }))
    case "Optional":
      return flatten(usage.usage, repeated).map((part) => ({ ...part, optional: true }))
    case "Repeated":
      return flatten(usage.usage, true)
    case "Concat":
    case "Alternation":
      return [...flatten(usage.left, repeated), ...flatten(usage.right, repeated)]
    default:
      return []
  }
}

/** The command's name, flags and arguments. */
export const partsOf = (command: AnyCommand): Array<Part> => flatten(Command.getUsage(command), false)

export const nameOf = (command: AnyCommand): string => [...Command.getNames(command)].join()

export const isUnder = (command: AnyCommand, parent: AnyCommand): boolean =>
  nameOf(command).startsWith(`${nameOf(parent)} `)

export const documentArgument: Args.Args<string> = Args.text({ name: "doc" })

export const nameArgument: Args.Args<string> = Args.text({ name: "name" })

const PATHS = "file or folder"

export const pathsArgument: Args.Args<ReadonlyArray<string>> = Args.text({ name: PATHS }).pipe(
  Args.atLeast(1),
  Args.map((packed) => packed.flatMap((paths) => paths.split("\0")))
)

/** @effect/cli takes quadratic time over a repeated argument, so paths reach it as one, joined by what none can hold. */
export const packPaths = (command: AnyCommand, positionals: ReadonlyArray<string>): ReadonlyArray<string> => {
  const at = partsOf(command)
    .filter(({ name }) => name.startsWith("<"))
    .findIndex(({ name }) => name === `<${PATHS}>`)
  if (at === -1 || positionals.length <= at) return positionals
  return [...positionals.slice(0, at), positionals.slice(at).join("\0")]
}

export const optional = <A>(
  option: Options.Options<A>,
  placeholder: string,
  description: string
): Options.Options<A | undefined> =>
  option.pipe(Options.withPseudoName(placeholder), Options.withDescription(description), Options.withDefault(undefined))

export const textFlag = (name: string, placeholder: string, description: string): Options.Options<string | undefined> =>
  optional(Options.text(name), placeholder, description)

export const tenantFlag: Options.Options<string | undefined> = textFlag(
  "tenant",
  "T",
  "The tenant whose document it is; a tenant's key needs it"
)

export const tenantFilter: Options.Options<string | undefined> = textFlag("tenant", "T", "Only this tenant's")

export const stageFlag: Options.Options<string | undefined> = textFlag("stage", "S", "Only this stage")

export const clientFor = (
  tenant: string | undefined
): Effect.Effect<Docflow.Client<InvalidInput>, never, Docflow.Docflow> =>
  Effect.map(Docflow.Docflow, (docflow) => (tenant === undefined ? docflow : docflow.forTenant(tenant)))

/** A flag whose text `parse` reads. Where that gives undefined, the error says what was `expected`. */
export const parsed = <A>(name: string, expected: string, parse: (text: string) => A | undefined): Options.Options<A> =>
  Options.filterMap(Options.text(name), (text) => Option.fromNullable(parse(text)), `--${name} must be ${expected}.`)

export const switchFlag = (name: string, description: string): Options.Options<boolean> =>
  Options.withDescription(Options.boolean(name), description)

/** The user of the operating system. In a container, its id may have no name. */
export const actor = (): string =>
  Option.getOrElse(Option.liftThrowable(() => userInfo().username)(), () => `uid ${process.getuid?.()}`)

/** `--note`, for a command that acts. It gives who is acting, and why. */
export const authorFlag: Options.Options<Event.Author> = Options.map(
  textFlag("note", "TEXT", "Why, for the record"),
  (message) => ({ actor: actor(), message })
)
