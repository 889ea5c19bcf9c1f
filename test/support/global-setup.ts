import { findPostgres, startCluster } from "./cluster.mjs"

/** Gives the run one Postgres server. Test files inherit its address through the environment. */
export default async function setup() {
  if (process.env.DOCFLOW_TEST_DATABASE_URL) return
  if (findPostgres() === undefined) {
    if (process.env.CI !== "true") return
    throw new Error("CI needs Postgres: put initdb on PATH, or set DOCFLOW_TEST_DATABASE_URL.")
  }
  const cluster = await startCluster({ fsync: false })
  process.env.DOCFLOW_TEST_DATABASE_URL = cluster.url
  return cluster.destroy
}
