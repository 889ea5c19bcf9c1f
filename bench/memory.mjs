// Takes a 500 MB PDF through `docflow submit` and `docflow work`, with blobs in a folder and in S3.
// Prints each process's peak resident memory, and fails if the submitter's or the worker's passes 300 MB.
import { spawn } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import * as fs from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { text } from "node:stream/consumers"
import { fileURLToPath } from "node:url"
import { pdf } from "../fixtures/pdf-writer.mjs"
import { startCluster } from "../test/support/cluster.mjs"
import { BUCKET, startSeaweed } from "../test/support/seaweed.mjs"

const INPUT_MB = 500
const LIMIT_MB = 300
const program = fileURLToPath(new URL("../dist/bin/docflow.js", import.meta.url))
const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("DOCFLOW_")))

/** Like a long scan: each page is a grey image of 1 MB. */
function scan() {
  const names = Array.from({ length: INPUT_MB }, (_, page) => `/Scan${page}`)
  const image = "/Type /XObject /Subtype /Image /Width 1000 /Height 1000 /ColorSpace /DeviceGray /BitsPerComponent 8"
  return pdf({
    pages: names.map((name) => `612 0 0 792 0 0 cm ${name} Do`),
    extend: ({ stream }) => ({
      resources: `/XObject << ${names.map((name) => `${name} ${stream(image, randomBytes(1e6))}`).join(" ")} >>`
    })
  })
}

/** Empty once the process has ended. */
function readProc(pid, name) {
  try {
    return fs.readFileSync(`/proc/${pid}/${name}`, "utf8")
  } catch {
    return ""
  }
}

/** The kernel keeps each peak, so sampling can miss only a process's last moments. */
const peakMB = (pid) => Math.ceil((Number(/VmHWM:\s*(\d+)/.exec(readProc(pid, "status"))?.[1] ?? 0) * 1024) / 1e6)

async function run(env, ...args) {
  const child = spawn(process.execPath, [program, ...args], { env, stdio: ["ignore", "pipe", "pipe"] })
  const peaks = { own: 0, child: 0 }
  const sampler = setInterval(() => {
    peaks.own = Math.max(peaks.own, peakMB(child.pid))
    const children = readProc(child.pid, `task/${child.pid}/children`).split(" ").filter(Boolean)
    // Between fork and exec, a child shows its parent's memory.
    const started = children.filter((pid) => readProc(pid, "cmdline") !== readProc(child.pid, "cmdline"))
    peaks.child = Math.max(peaks.child, ...started.map(peakMB))
  }, 20)
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")])
  clearInterval(sampler)
  if (code !== 0 || peaks.own === 0) throw new Error(`docflow ${args[0]} failed or was not measured:\n${stderr}`)
  return { stdout, ...peaks }
}

async function measure(file, blobs, settings) {
  const env = { ...inherited, ...settings, DOCFLOW_DATABASE_SCHEMA: `blobs_in_${blobs}` }
  await run(env, "migrate")
  const submit = await run(env, "submit", file)
  const work = await run(env, "work", "--until-idle")
  const { input, metadata, reason, state } = JSON.parse((await run(env, "list", "--json")).stdout)
  if (state !== "completed" || metadata.pages !== INPUT_MB) throw new Error(`The document is ${state} (${reason}).`)
  const peaks = { submitMB: submit.own, workerMB: work.own, largestConverterMB: work.child }
  console.log(JSON.stringify({ blobs, inputMB: Math.round(input.bytes / 1e6), ...peaks }))
  return Math.max(submit.own, work.own) <= LIMIT_MB
}

if (process.platform !== "linux") throw new Error("This reads /proc: run it on Linux, or in a Linux container.")
const [database, s3] = [await startCluster(), await startSeaweed()]
const folder = fs.mkdtempSync(join(tmpdir(), "docflow-memory-"))
try {
  const file = join(folder, "scan.pdf")
  fs.writeFileSync(file, scan())
  const shared = { DOCFLOW_DATABASE_URL: database.url }
  const within = [
    await measure(file, "folder", { ...shared, DOCFLOW_BLOBS: join(folder, "blobs") }),
    await measure(file, "s3", { ...shared, ...s3.env, DOCFLOW_BLOBS: `s3://${BUCKET}/memory` })
  ]
  if (within.includes(false)) throw new Error(`A process passed ${LIMIT_MB} MB.`)
} finally {
  fs.rmSync(folder, { recursive: true })
  await Promise.all([database.destroy(), s3.destroy()])
}
