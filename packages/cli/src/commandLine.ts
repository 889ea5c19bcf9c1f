/**
 * Finds the command and the settings among the arguments, and hands the rest to @effect/cli in one fixed order.
 * Left to itself, that takes an unknown flag for a file, and a file named `1` or `on` for a switch's value.
 */
import { parseArgs } from "node:util"
import * as CliConfig from "@effect/cli/CliConfig"
import * as CommandDescriptor from "@effect/cli/CommandDescriptor"
import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
import * as NodePath from "@effect/platform-node/NodePath"
import * as NodeTerminal from "@effect/platform-node/NodeTerminal"
import { NodeDocflow } from "docflow/node"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { type AnyCommand, isUnder, nameOf, packPaths, partsOf } from "./commands/definition.js"
import { misuse, UsageError } from "./errors.js"
import { plain, verbsOf } from "./terminal/help.js"
import { suggestion } from "./terminal/suggestion.js"

type Flags = Record<string, { readonly type: "string" | "boolean"; readonly short?: string }>

interface Flag {
  readonly name: string
  readonly rawName: string
  readonly value: string | undefined
  readonly inlineValue: boolean | undefined
}

export interface CommandLine {
  readonly command: AnyCommand | undefined
  /** The arguments after the command's name, or all of them if there is no such command. */
  readonly positionals: ReadonlyArray<string>
  /** The last of each name. */
  readonly flags: ReadonlyMap<string, Flag>
}

const SETTINGS = Object.values(NodeDocflow.settings)

const GLOBAL: Flags = {
  json: { type: "boolean" },
  help: { type: "boolean", short: "h" },
  version: { type: "boolean" },
  ...Object.fromEntries(SETTINGS.map(({ flag }) => [flag, { type: "string" }]))
}

const flagsOf = (commands: ReadonlyArray<AnyCommand>): Flags => {
  const own = commands.flatMap(partsOf).filter(({ name }) => name.startsWith("--"))
  return {
    ...Object.fromEntries(own.map(({ name, value }) => [name.slice(2), { type: value ? "string" : "boolean" }])),
    ...GLOBAL
  }
}

/** A flag's name must take a value in every command that has it, or in none. */
export const split = (commands: ReadonlyArray<AnyCommand>, args: ReadonlyArray<string>): CommandLine => {
  const { positionals, tokens } = parseArgs({
    args: [...args],
    options: flagsOf(commands),
    strict: false,
    tokens: true
  })
  const flags = new Map(tokens.flatMap((token) => (token.kind === "option" ? [[token.name, token] as const] : [])))
  const wordsOf = (command: AnyCommand): Array<string> => nameOf(command).split(" ")
  const command = commands.findLast((each) => wordsOf(each).every((word, index) => word === positionals[index]))
  if (command === undefined) return { command, positionals, flags }
  const rest = positionals.slice(wordsOf(command).length)
  // A command that has subcommands is their listing, so `queues list` is `queues`.
  const saysList = rest[0] === "list" && commands.some((each) => isUnder(each, command))
  return { command, positionals: saysList ? rest.slice(1) : rest, flags }
}

/** The settings that were given as flags, by variable. */
export const settingsOf = ({ flags }: CommandLine): Map<string, string> =>
  new Map(SETTINGS.flatMap(({ flag, variable }) => (flags.has(flag) ? [[variable, flags.get(flag)?.value ?? ""]] : [])))

const unknownFlag = (known: Flags, rawName: string): string => {
  const guess = suggestion(
    rawName,
    Object.keys(known).map((name) => `--${name}`)
  )
  return `There is no flag ${rawName} here.${guess || " Put -- before an argument that starts with a dash."}`
}

const objection = (known: Flags, { inlineValue, name, rawName, value }: Flag): string | undefined => {
  if (!Object.hasOwn(known, name)) return unknownFlag(known, rawName)
  if (known[name]?.type === "boolean") return value === undefined ? undefined : `${rawName} takes no value.`
  // An empty value is most often a shell variable that was never set. It unsets a setting, and is harmless as a note.
  const mayBeEmpty = Object.hasOwn(GLOBAL, name) || name === "note"
  if (value === undefined || (value === "" && !mayBeEmpty)) return `${rawName} needs a value.`
  if (inlineValue || !/^-./.test(value)) return undefined
  return `${rawName} needs a value. Write one that starts with a dash as ${rawName}=VALUE.`
}

/** A listing takes no arguments, so a word after it is a subcommand that it does not have. */
export const checkSubcommand = (
  { command, positionals: [word] }: CommandLine,
  commands: ReadonlyArray<AnyCommand>
): Effect.Effect<void, UsageError> => {
  const verbs = command ? verbsOf(command, commands) : []
  return word === undefined || verbs.length === 0
    ? Effect.void
    : new UsageError({ message: `There is no subcommand ${JSON.stringify(word)}. Use: list, ${verbs.join(", ")}.` })
}

export const checkFlags = (line: CommandLine, among: ReadonlyArray<AnyCommand>): Effect.Effect<void, UsageError> => {
  const known = flagsOf(among)
  const [message] = [...line.flags.values()].flatMap((flag) => objection(known, flag) ?? [])
  return message ? misuse(message) : Effect.void
}

const spelled = ({ name, value }: Flag): Array<string> => {
  if (value === undefined) return [`--${name}`]
  // Joined to its flag, a value would lose its outer spaces; apart, `--` would end the flags.
  return value === "--" ? [`--${name}=--`] : [`--${name}`, value]
}

// In turn, since merging starts a fiber and a scope for each.
const platform = NodeFileSystem.layer.pipe(Layer.provideMerge(NodePath.layer), Layer.provideMerge(NodeTerminal.layer))

/** The typed arguments for the command's handler. */
export const parse = Effect.fnUntraced(function* (
  command: AnyCommand,
  { flags, positionals }: CommandLine
): Effect.fn.Return<unknown, UsageError> {
  const missing = partsOf(command).find((part) => part.value && !part.optional && !flags.has(part.name.slice(2)))
  if (missing) return yield* misuse(`Missing flag ${missing.name}.`)
  const own = [...flags.values()].filter(({ name }) => !Object.hasOwn(GLOBAL, name)).flatMap(spelled)
  const args = [nameOf(command), ...own, "--", ...packPaths(command, positionals)]
  const directive = yield* CommandDescriptor.parse(command.descriptor, args, CliConfig.defaultConfig).pipe(
    Effect.provide(platform),
    Effect.mapError(({ error }) => misuse(plain(error).replace(/\.?$/, ".")))
  )
  if (directive._tag === "BuiltIn") return yield* Effect.dieMessage("A built-in flag was not refused")
  const [extra] = directive.leftover
  return extra === undefined ? directive.value : yield* misuse(`Unexpected argument ${JSON.stringify(extra)}.`)
})
