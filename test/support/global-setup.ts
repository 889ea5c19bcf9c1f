import { findPostgres, startCluster } from "./cluster.mjs"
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

/** Gives the run one Postgres server and one S3 server. Test files inherit their addresses through the environment. */
export default async function setup() {
  const teardowns = await Promise.all([providePostgres(), provideS3()])
  return async () => void (await Promise.all(teardowns.map((teardown) => teardown?.())))
}
