// Times `docflow process` on a folder of PDFs, in turn with Poppler on every core, and prints the medians.
import { execFile } from "node:child_process"
import { mkdirSync, readdirSync } from "node:fs"
import { readFile, writeFile } from "node:fs/promises"
import { availableParallelism } from "node:os"
import { join, resolve } from "node:path"
import { parseArgs, promisify } from "node:util"
import sharp from "sharp"
import { docflow, onServer, withFolder, withServer } from "./installation.mjs"
import { median } from "./measure.mjs"

const BOX = 1024

const run = (program, ...args) => promisify(execFile)(program, args, { encoding: "buffer", maxBuffer: 2 ** 28 })
const firstPage = (file, ...flags) =>
  run("pdftoppm", "-f", "1", "-l", "1", "-singlefile", "-cropbox", "-scale-to", String(BOX), ...flags, file)

/** A peer takes one file at a time on each core. */
const peer = (render) => async (files, folder) => {
  const jobs = files.map((file, index) => ({ file, preview: join(folder, `${index}.png`) }))
  const queue = jobs.values()
  const work = async () => {
    for (const { file, preview } of queue) await writeFile(preview, await render(file))
  }
  const started = performance.now()
  await Promise.all(Array.from({ length: availableParallelism() }, work))
  return { ms: performance.now() - started, previews: jobs.map(({ preview }) => preview) }
}

async function processAll(files, settings, text) {
  const { ms, lines } = await docflow(["process", input, "--text", String(text)], settings)
  const completed = new Map(lines.filter(({ state }) => state === "completed").map((line) => [line.file, line]))
  const previews = files.map((file) => {
    const document = completed.get(file)
    if (!(document?.metadata.pages > 0)) throw new Error(`${file} did not complete`)
    return document.artifacts.find(({ stage }) => stage === "preview").path
  })
  if (new Set(previews).size < files.length) throw new Error("Some files are duplicates, which docflow does only once")
  return { ms, previews }
}

const onPostgres = (text) => (files, folder, server) =>
  onServer(server, folder, (settings) => processAll(files, settings, text))

/** In a new home, so the time includes making the database. */
const embedded = (text) => (files, folder) => processAll(files, { DOCFLOW_HOME: folder }, text)

const CONTESTANTS = {
  docflow: onPostgres(false),
  "docflow-text": onPostgres(true),
  embedded: embedded(false),
  "embedded-text": embedded(true),
  poppler: peer(async (file) => {
    await run("pdfinfo", file)
    return (await firstPage(file, "-png")).stdout
  }),
  "poppler-sharp": peer(async (file) => {
    const { stdout } = await firstPage(file)
    const [header, width, height] = /^P6\s(\d+)\s(\d+)\s255\s/.exec(stdout.toString("latin1", 0, 32))
    const raw = { width: Number(width), height: Number(height), channels: 3 }
    return sharp(stdout.subarray(header.length), { raw }).png({ compressionLevel: 3 }).toBuffer()
  })
}

async function checkPreview(path) {
  const { format, width, height } = await sharp(await readFile(path)).metadata()
  // Poppler rounds a side up.
  if (format !== "png" || Math.abs(Math.max(width, height) - BOX) > 1) throw new Error(`${path} is not a full preview`)
}

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "3" } }
})
const [given, ...chosen] = positionals
const names = chosen.length > 0 ? chosen : ["docflow", "poppler", "poppler-sharp"]
const rounds = Number(flags.rounds)
if (given === undefined || !names.every((name) => Object.hasOwn(CONTESTANTS, name)) || !(rounds >= 1)) {
  console.error(`usage: node files.mjs [--rounds N] <folder of PDFs> [${Object.keys(CONTESTANTS).join(" | ")}]...`)
  process.exit(2)
}
const input = resolve(given)
const files = readdirSync(input).map((name) => join(input, name))

sharp.concurrency(1)
const samples = new Map(names.map((name) => [name, []]))
// Nothing is deleted until the end, or one contestant's syncs would pay for the removal of another's files.
await withFolder((scratch) =>
  withServer(async (server) => {
    for (let round = 0; round < rounds; round++) {
      for (const [name, seconds] of samples) {
        const folder = join(scratch, `${name}-${round}`)
        mkdirSync(folder)
        const { ms, previews } = await CONTESTANTS[name](files, folder, server)
        for (const preview of previews) await checkPreview(preview)
        seconds.push(Math.round(ms) / 1000)
      }
    }
  })
)

for (const [contestant, seconds] of samples) {
  const perSecond = Number((files.length / median(seconds)).toFixed(1))
  const firstIsFasterBy = Number((median(seconds) / median(samples.get(names[0]))).toFixed(2))
  console.log(JSON.stringify({ contestant, files: files.length, perSecond, firstIsFasterBy, seconds }))
}
