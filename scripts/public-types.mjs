// Prints every declaration that users of the built package can reach, by its public name and without its comments.
// As a program, it writes that to the snapshot which test/public-types.test.ts compares.
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { SyntaxKind } from "typescript/ast"
import { API, ModuleKind, ScriptTarget, SymbolFlags } from "typescript/sync"

const root = fileURLToPath(new URL("..", import.meta.url))
export const SNAPSHOT = join(root, "test", "public-types.txt")

const entryPoints = Object.entries(JSON.parse(readFileSync(join(root, "package.json"), "utf8")).exports)
  .filter(([, file]) => file.endsWith?.(".js"))
  .map(([name, file]) => [`docflow${name.slice(1)}`, join(root, file.replace(/\.js$/, ".d.ts"))])

const isOwn = (path) => !path.slice(root.length - 1).includes("/node_modules/")
const byName = ([a], [b]) => (a < b ? -1 : Number(a > b))

// Each question is a round trip to the compiler's process.
const aliases = new WeakMap()
function resolve(checker, symbol) {
  if (symbol.flags & SymbolFlags.Alias && !aliases.has(symbol)) aliases.set(symbol, checker.getAliasedSymbol(symbol))
  return aliases.get(symbol) ?? symbol
}

/** The statements that declare a symbol at the top of one of the package's files. None for any other symbol. */
const statementsOf = (symbol) =>
  symbol.declarations
    .filter(({ path }) => isOwn(path))
    .map((handle) => handle.resolve())
    .map((node) => (node.kind === SyntaxKind.VariableDeclaration ? node.parent.parent : node))
    .filter(({ parent }) => parent?.kind === SyntaxKind.SourceFile)

/** As pairs of a name, such as `Docflow.layer`, and a symbol. */
const exportsOf = (checker, module, prefix = "") =>
  checker.getExportsOfModule(module).flatMap((exported) => {
    const [name, symbol] = [prefix + exported.name, resolve(checker, exported)]
    return symbol.flags & SymbolFlags.ValueModule ? exportsOf(checker, symbol, `${name}.`) : [[name, symbol]]
  })

const NAMES = [SyntaxKind.Identifier, SyntaxKind.QualifiedName, SyntaxKind.PropertyAccessExpression]

/** Every name below a node, with `a.b` before its `a`. */
const namesIn = (node) =>
  [...node.childrenIter()].flatMap((child) => [...(NAMES.includes(child.kind) ? [child] : []), ...namesIn(child)])

/** Each declaration that it mentions is called what `nameOf` says, whatever file it is in and however it is imported. */
function print(checker, statement, nameOf) {
  const { text } = statement.getSourceFile()
  const nodes = namesIn(statement)
  const symbols = checker.getSymbolAtLocation(nodes)
  let [printed, at] = ["", statement.getStart()]
  nodes.forEach((node, index) => {
    const symbol = node.getStart() >= at && symbols[index] && resolve(checker, symbols[index])
    if (!symbol || statementsOf(symbol).length === 0) return
    const { parent } = node
    printed += text.slice(at, (parent.kind === SyntaxKind.ImportType ? parent : node).getStart()) + nameOf(symbol)
    at = node.end
  })
  return (printed + text.slice(at, statement.end))
    .replace(/\s*\/\*\*.*?\*\//gs, "")
    .replace(/^(export )?(declare )?/, "")
    .replace(/import\("@?effect\/(?:\w+\/)?(\w+)"\)/g, "$1")
}

/** `faults` are exports with no doc comment, and declarations that need something which `@internal` has stripped. */
export function readPublicTypes() {
  const api = new API({ cwd: root })
  try {
    const options = { strict: true, module: ModuleKind.NodeNext, target: ScriptTarget.ES2025, types: ["node"] }
    const program = api.createProgram(
      entryPoints.map(([, file]) => file),
      options
    )
    const { checker } = program.getProject()
    const sections = entryPoints.map(([title, file]) => [
      title,
      exportsOf(checker, checker.getSymbolAtLocation(program.getSourceFile(file))).sort(byName)
    ])
    const exported = sections.flatMap(([, entries]) => entries)
    const names = new Map(exported.toReversed().map(([name, symbol]) => [symbol, name]))
    const unnamed = new Set()
    const nameOf = (symbol) => {
      if (!names.has(symbol)) unnamed.add(symbol)
      return names.get(symbol) ?? `~${symbol.name}`
    }
    const declare = ([name, symbol]) =>
      name === nameOf(symbol)
        ? statementsOf(symbol)
            .map((statement) => print(checker, statement, nameOf))
            .join("\n")
        : `${name} is ${nameOf(symbol)}`

    const parts = sections.flatMap(([title, entries]) => [`# ${title}`, ...entries.map(declare)])
    const mentioned = []
    // The set grows while it is read.
    for (const symbol of unnamed) mentioned.push(declare([nameOf(symbol), symbol]))

    const undocumented = exported.filter(([, symbol]) => !statementsOf(symbol).some(({ jsDoc }) => jsDoc))
    const broken = program.getSemanticDiagnostics(program.getSourceFileNames().filter(isOwn))
    return {
      text: `${[...parts, "# Mentioned above, and not exported", ...new Set(mentioned.sort())].join("\n\n")}\n`,
      faults: [
        ...undocumented.map(([name]) => `${name} has no doc comment.`),
        ...broken.map(({ fileName, text }) => `${fileName}: ${text}`)
      ]
    }
  } finally {
    api.close()
  }
}

if (import.meta.main) {
  const { faults, text } = readPublicTypes()
  writeFileSync(SNAPSHOT, text)
  for (const fault of faults) console.error(fault)
  process.exitCode = faults.length > 0 ? 1 : 0
}
