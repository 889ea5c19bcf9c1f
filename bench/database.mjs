import { randomBytes } from "node:crypto"
import pg from "pg"
import { startCluster } from "../test/support/cluster.mjs"

export const STAGES = ["validate", "preview", "metadata", "finalize", "notify"]

const SCHEMA = `
  create table documents (
    id bigint generated always as identity primary key,
    upload_key text not null unique,
    branches_done smallint not null default 0
  );
  create table stage_results (
    document_id bigint not null references documents,
    stage text not null,
    created_at timestamptz not null default clock_timestamp(),
    primary key (document_id, stage)
  );`

export const INSERT_DOCUMENT = "insert into documents (upload_key) values ($1) on conflict do nothing returning id"

/** Runs `body(url)` on the server at DATABASE_URL, or else on a throwaway one with these settings. */
export async function withServer(body, settings) {
  const cluster = process.env.DATABASE_URL ? undefined : await startCluster({ settings })
  try {
    return await body(process.env.DATABASE_URL ?? cluster.url)
  } finally {
    await cluster?.destroy()
  }
}

/** Runs `body(url, client)` in a new database that holds the application tables, then drops it. */
export async function withScratchDatabase(serverUrl, body) {
  const name = `peer_bench_${randomBytes(6).toString("hex")}`
  const url = new URL(serverUrl)
  url.pathname = name
  const admin = new pg.Client(serverUrl)
  const db = new pg.Client(url.href)
  await admin.connect()
  await admin.query(`create database ${name}`)
  try {
    await db.connect()
    await db.query(SCHEMA)
    return await body(url.href, db)
  } finally {
    await db.end()
    await admin.query(`drop database ${name} with (force)`)
    await admin.end()
  }
}

export function createPool(url, max = 10) {
  const pool = new pg.Pool({ connectionString: url, max })
  const report = (error) => pool.ending || console.error(error)
  return pool.on("error", report).on("connect", (client) => client.on("error", report))
}

export async function transaction(pool, body) {
  const client = await pool.connect()
  try {
    await client.query("begin")
    await body(client)
    await client.query("commit")
  } catch (error) {
    await client.query("rollback")
    throw error
  } finally {
    client.release()
  }
}

/** The number of rows in `source`, which is SQL such as "t where x = $1". */
export async function count(db, source, values) {
  const { rows } = await db.query(`select count(*)::int as n from ${source}`, values)
  return rows[0].n
}
