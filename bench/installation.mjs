// Throwaway installations for the benchmarks that time the built CLI.
import { execFile } from "node:child_process"
import { randomBytes } from "node:crypto"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"
import pg from "pg"
import { startCluster } from "../test/support/cluster.mjs"

const program = fileURLToPath(new URL("../dist/bin/docflow.js", import.meta.url))
const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("DOCFLOW_")))

/** Runs one command, which must succeed. Gives its JSON lines, and the time from its start to its exit. */
export async function docflow(args, settings) {
  const options = { env: { ...inherited, ...settings }, maxBuffer: 2 ** 30 }
  const started = performance.now()
  const { stdout } = await promisify(execFile)(process.execPath, [program, "--json", ...args], options)
  const ms = performance.now() - started
  return { ms, lines: stdout.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : [])) }
}

export async function withFolder(body) {
  const folder = mkdtempSync(join(tmpdir(), "docflow-bench-"))
  try {
    return await body(folder)
  } finally {
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 })
  }
}

/** Runs `body(url)` with DATABASE_URL, or else with a new Postgres. */
export async function withServer(body) {
  if (process.env.DATABASE_URL) return body(process.env.DATABASE_URL)
  const cluster = await startCluster({ fsync: true })
  try {
    return await body(cluster.url)
  } finally {
    await cluster.destroy()
  }
}

/** Runs `body(settings)` with a new, migrated database on `server`, whose blobs go in `folder`. */
export async function onServer(server, folder, body) {
  const name = `docflow_bench_${randomBytes(6).toString("hex")}`
  const url = new URL(server)
  url.pathname = name
  const settings = { DOCFLOW_DATABASE_URL: url.href, DOCFLOW_BLOBS: join(folder, "blobs") }
  const admin = new pg.Client(server)
  await admin.connect()
  await admin.query(`create database ${name}`)
  try {
    await docflow(["migrate"], settings)
    return await body(settings)
  } finally {
    await admin.query(`drop database ${name} with (force)`)
    await admin.end()
  }
}
