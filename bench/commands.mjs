// Times `docflow submit` and `docflow status`, from start to exit, on a running Postgres and a running embedded database.
import { execFileSync } from "node:child_process"
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { parseArgs } from "node:util"
import { docflow, onServer, withFolder, withServer } from "./installation.mjs"
import { median } from "./measure.mjs"

const rounds = Number(parseArgs({ options: { rounds: { type: "string", default: "15" } } }).values.rounds)
if (!(rounds >= 1)) {
  console.error("usage: node commands.mjs [--rounds N]")
  process.exit(2)
}

function bareNode() {
  const started = performance.now()
  execFileSync(process.execPath, ["--eval", ""])
  return performance.now() - started
}

async function round(file, settings) {
  writeFileSync(file, file.repeat(2000))
  const submit = await docflow(["submit", file], settings)
  const [{ created, document }] = submit.lines
  const status = await docflow(["status", document], settings)
  if (!created || status.lines[0].state !== "queued") throw new Error(`${file} was not accepted`)
  return { submit: submit.ms, status: status.ms, "node alone": bareNode() }
}

async function measure(database, folder, settings) {
  const samples = []
  for (let number = 0; number <= rounds; number++) samples.push(await round(join(folder, `${number}.txt`), settings))
  // The first round sets the installation up, and starts the embedded database.
  const [first, ...later] = samples
  for (const command of Object.keys(first)) {
    const ms = later.map((sample) => Math.round(sample[command]))
    console.log(JSON.stringify({ database, command, medianMs: median(ms), ms }))
  }
}

await withFolder(async (folder) => {
  await withServer((server) => onServer(server, folder, (settings) => measure("postgres", folder, settings)))
  await measure("embedded", folder, { DOCFLOW_HOME: join(folder, "home") })
})
