import { mkdtemp, rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { findPostgres, startCluster } from "./cluster.mjs"
import { findPgBouncer, startPooler } from "./pooler.mjs"
import { findWeed, ISOLATED, startSeaweed } from "./seaweed.mjs"

async function providePostgres() {
  if (process.env.DOCFLOW_TEST_DATABASE_URL) return
  if (findPostgres() === undefined) {
    if (process.env.CI !== "true") return
    throw new Error("CI needs Postgres: put initdb on PATH, or set DOCFLOW_TEST_DATABASE_URL.")
  }
  const cluster = await startCluster({ fsync: false })
  process.env.DOCFLOW_TEST_DATABASE_URL = cluster.url
  return cluster.destroy
}

async function providePooler() {
  const { CI, DOCFLOW_TEST_DATABASE_URL: serverUrl, DOCFLOW_TEST_POOLER } = process.env
  if (!serverUrl || findPgBouncer() === undefined) {
    if (CI !== "true" && DOCFLOW_TEST_POOLER !== "1") return
    throw new Error("CI and DOCFLOW_TEST_POOLER=1 need Postgres and PgBouncer: put initdb and pgbouncer on PATH.")
  }
  // Some tests keep dozens of transactions open at once.
  const pooler = await startPooler(serverUrl, 60)
  process.env.DOCFLOW_TEST_POOLER_URL = pooler.url
  return pooler.destroy
}

async function provideS3() {
  Object.assign(process.env, ISOLATED)
  if (findWeed() === undefined) {
    if (process.env.CI !== "true") return
    throw new Error("CI needs SeaweedFS: put weed on PATH, or set DOCFLOW_TEST_WEED to it.")
  }
  const server = await startSeaweed()
  Object.assign(process.env, server.env, { DOCFLOW_TEST_S3: "true" })
  return server.destroy
}

/** Test files share modules, so a hook in a helper would run after only the first file that imports it. */
async function provideFolder() {
  const folder = await mkdtemp(join(tmpdir(), "docflow-test-"))
  process.env.DOCFLOW_TEST_FOLDER = folder
  return () => rm(folder, { recursive: true, force: true })
}

/** Gives the run a Postgres server, a pooler before it, an S3 server and a folder. Test files inherit their addresses. */
export default async function setup() {
  const servers = await Promise.all([providePostgres(), provideS3(), provideFolder()])
  const pooler = await providePooler()
  return async () => void (await Promise.all([pooler, ...servers].map((teardown) => teardown?.())))
}
