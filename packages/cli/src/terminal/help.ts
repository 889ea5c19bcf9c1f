/** Help that fits a screen, made from the commands' own definitions. */
import { stripVTControlCharacters } from "node:util"
import * as CliConfig from "@effect/cli/CliConfig"
import * as Command from "@effect/cli/Command"
import * as HelpDoc from "@effect/cli/HelpDoc"
import { NodeDocflow } from "docflow/node"
import * as Arr from "effect/Array"
import { type AnyCommand, isUnder, nameOf, partsOf } from "../commands/definition.js"

type Row = readonly [term: string, meaning: string]

export const plain = (doc: HelpDoc.HelpDoc): string =>
  stripVTControlCharacters(HelpDoc.toAnsiText(doc)).replace(/\s+/g, " ").trim()

const blocksOf = (doc: HelpDoc.HelpDoc): Array<HelpDoc.HelpDoc> =>
  doc._tag === "Sequence" ? [...blocksOf(doc.left), ...blocksOf(doc.right)] : [doc]

const helpOf = (command: AnyCommand): Array<HelpDoc.HelpDoc> =>
  blocksOf(Command.getHelp(command, CliConfig.make({ showBuiltIns: false })))

const purposeOf = (command: AnyCommand): string => plain(helpOf(command).find(HelpDoc.isParagraph) ?? HelpDoc.empty)

const table = (rows: ReadonlyArray<Row>): Array<string> => {
  const width = Math.max(...rows.map(([term]) => term.length))
  return rows.map(([term, meaning]) => `  ${term.padEnd(width)}  ${meaning}`)
}

const usageOf = (program: string, command: AnyCommand): string => {
  const [flags, rest] = Arr.partition(partsOf(command), ({ name }) => !name.startsWith("-"))
  const words = [...rest, ...flags].map(({ name, optional, repeated, value }) => {
    const word = (value ? `${name} ${value}` : name) + (repeated ? "..." : "")
    return optional ? `[${word}]` : word
  })
  return `Usage: ${program} ${words.join(" ")}`
}

/** The line that follows an error in the command line. */
export const reminder = (program: string, command: AnyCommand | undefined): string =>
  command ? usageOf(program, command) : `"${program} --help" lists the commands.`

const rowOf = (command: AnyCommand): Row => [nameOf(command), purposeOf(command)]

export const forCommand = (program: string, command: AnyCommand, all: ReadonlyArray<AnyCommand>): Array<string> => {
  const definitions = helpOf(command).flatMap((block) => (block._tag === "DescriptionList" ? block.definitions : []))
  // A definition's first paragraph names its type, and its second is the description.
  const flags = definitions
    .map(([term, meaning]): Row => [plain(HelpDoc.p(term)), plain(blocksOf(meaning)[1] ?? HelpDoc.empty)])
    .filter(([term]) => term.startsWith("-"))
  const subcommands = all.filter((each) => isUnder(each, command)).map(rowOf)
  return [
    usageOf(program, command),
    "",
    `${purposeOf(command)}.`,
    "",
    ...table([...flags, ["--json", "Print one JSON object a line"]]),
    "",
    ...(subcommands.length > 0 ? [...table(subcommands), ""] : []),
    `"${program} --help" lists the settings, which every command takes.`
  ]
}

export const topLevel = (commands: ReadonlyArray<AnyCommand>): Array<AnyCommand> =>
  commands.filter((command) => !commands.some((parent) => isUnder(command, parent)))

/** A remedy's `docflow work` would start a worker that lacks an application's code. */
export const rewording = (program: string, commands: ReadonlyArray<AnyCommand>): ((text: string) => string) => {
  const stock = new RegExp(`(?<="|[:>] )docflow(?= (?:${commands.map(nameOf).join("|")})\\b)`, "g")
  return (text) => text.replace(stock, () => program)
}

export const verbsOf = (command: AnyCommand, all: ReadonlyArray<AnyCommand>): Array<string> =>
  all.filter((each) => isUnder(each, command)).map((each) => nameOf(each).slice(nameOf(command).length + 1))

/** Subcommands are only named, after their parent. */
const summaryOf = (command: AnyCommand, all: ReadonlyArray<AnyCommand>): Row => {
  const verbs = verbsOf(command, all)
  return [nameOf(command), purposeOf(command) + (verbs.length > 0 ? `; also ${verbs.join(", ")}` : "")]
}

export const overview = (program: string, commands: ReadonlyArray<AnyCommand>): Array<string> => [
  `Usage: ${program} <command> [arguments] [flags]`,
  "",
  `Makes a preview, metadata and one notification for each document. Start with: ${program} process <folder>`,
  "",
  ...table(topLevel(commands).map((command) => summaryOf(command, commands))),
  "",
  "Every command takes --json, --help and these settings. Each is also a variable: --home is DOCFLOW_HOME.",
  "",
  ...table(Object.values(NodeDocflow.settings).map((each) => [`--${each.flag} ${each.placeholder}`, each.description]))
]
