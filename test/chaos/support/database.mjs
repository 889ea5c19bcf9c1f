// Postgres servers that may be broken, and whose logs can be read afterwards.
import { execFile } from "node:child_process"
import { randomBytes } from "node:crypto"
import * as fs from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { promisify } from "node:util"
import pg from "pg"
import { findPostgres, freePort, startCluster } from "../../support/cluster.mjs"
import { startPooler } from "../../support/pooler.mjs"
import { launch } from "./processes.mjs"
import { until } from "./waiting.mjs"

export function scratchFolder({ defer }, owner) {
  const folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "docflow-chaos-")))
  if (owner) fs.chownSync(folder, owner.uid, owner.gid)
  defer(() => fs.promises.rm(folder, { recursive: true, force: true, maxRetries: 5 }))
  return folder
}

export const changed = (url, parts) => Object.assign(new URL(url), parts).href

export async function connect(url) {
  const client = new pg.Client({ connectionString: url }).on("error", () => {})
  await client.connect()
  return client
}

export async function query(url, text) {
  const client = await connect(url)
  return (await client.query(text).finally(() => client.end())).rows
}

export const answers = (url) => query(url, "select").then(Boolean, () => false)

const SETTINGS = {
  // Below the store's lock timeout, which would otherwise end a deadlock before Postgres had noticed it.
  deadlock_timeout: "20ms",
  logging_collector: true,
  log_filename: "server.log",
  log_line_prefix: "%m %d %e ",
  log_rotation_age: 0,
  log_rotation_size: 0
}

/** Only a crash of the machine needs `fsync`, so it is off unless asked for. */
export async function startServer(scope, { fsync = false } = {}) {
  const logs = scratchFolder(scope)
  fs.chmodSync(logs, 0o777)
  const cluster = await startCluster({ fsync, settings: { ...SETTINGS, log_directory: logs } })
  scope.defer(cluster.destroy)
  const [{ data_directory: data }] = await query(cluster.url, "show data_directory")
  const { uid, gid } = fs.statSync(data)
  const log = () => fs.readFileSync(join(logs, SETTINGS.log_filename), "utf8")

  const newDatabase = async () => {
    const name = `db_${randomBytes(6).toString("hex")}`
    await query(cluster.url, `create database ${name}`)
    const url = changed(cluster.url, { pathname: name })
    const sessions = "from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"
    return {
      url,
      query: (text) => query(url, text),
      sessions: (where) => query(url, `select * ${sessions} and ${where}`),
      killBackends: async (where = "true") =>
        (await query(url, `select pg_terminate_backend(pid) ${sessions} and ${where}`)).length,
      // From the log, since a crash resets the statistics.
      deadlocks: () => log().split(` ${name} 40P01 ERROR:`).length - 1
    }
  }
  return { ...cluster, data, owner: { uid, gid }, log, newDatabase }
}

/** A streaming standby of `server`. With `synchronous`, the server acknowledges no commit that it lacks. */
export async function startStandby(scope, server, { synchronous = false } = {}) {
  const [bin, cwd, port] = [findPostgres(), scratchFolder(scope, server.owner), await freePort()]
  const [data, options] = [join(cwd, "data"), { ...server.owner, cwd, env: { LC_ALL: "C" } }]
  const flags = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--pgdata", data, "--dbname", server.url]
  await promisify(execFile)(join(bin, "pg_basebackup"), flags, options)
  const standby = launch(scope, join(bin, "postgres"), ["-D", data, "-p", String(port)], options)
  scope.defer(() => standby.child.kill("SIGQUIT") && standby.ended)
  const url = changed(server.url, { port })
  await until(() => answers(url))
  if (synchronous) {
    await query(server.url, "alter system set synchronous_standby_names = '*'")
    await query(server.url, "select pg_reload_conf()")
    await until(async () => (await query(server.url, "select from pg_stat_replication where sync_state = 'sync'"))[0])
  }
  return { port, promote: () => query(url, "select pg_promote()") }
}

/** Gives the database's URL through a PgBouncer that hands each transaction the next of three server connections. */
export async function startPgBouncer(scope, database) {
  const { destroy, url } = await startPooler(database.url, 3)
  scope.defer(destroy)
  return url
}
