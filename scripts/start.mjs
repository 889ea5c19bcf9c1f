// `npm start` processes the bundled samples; `npm start -- <paths>` processes those paths.
import { relative } from "node:path"
import { fileURLToPath } from "node:url"
import "./build.mjs"

// npm runs scripts in the package's folder, but paths are meant from where they were typed.
process.chdir(process.env.INIT_CWD ?? ".")

const program = new URL("../dist/bin/docflow.js", import.meta.url)
const samples = relative(".", fileURLToPath(new URL("../fixtures/samples", import.meta.url))) || "."
const given = process.argv.slice(2)
// Every flag of `process` but --json takes a value.
const isPath = (argument, index) => !argument.startsWith("-") && !/^--(?!json$)[^=]+$/.test(given[index - 1] ?? "")
const paths = given.some(isPath) ? [] : [samples]

// In this process, so that signals and the exit code need no forwarding.
process.argv = [process.execPath, fileURLToPath(program), "process", ...given, ...paths]
await import(program)
