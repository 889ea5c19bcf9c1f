// A private PgBouncer in transaction mode, on a loopback port.
import { spawn } from "node:child_process"
import { once } from "node:events"
import * as fs from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import pg from "pg"
import { atExit, freePort, unprivilegedUser } from "./cluster.mjs"
import { findProgram } from "./path.mjs"

const PATIENCE_MS = 60_000

export const findPgBouncer = () => findProgram(["pgbouncer"], ["/usr/sbin"])

/** In turn, so that two transactions of one client seldom get the same server connection. */
const settingsOf = (server, port, connections) => `
[databases]
* = host=${server.host} port=${server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = ${server.password ? "scram-sha-256" : "trust"}
auth_file = users
logfile = log
log_connections = 0
log_disconnections = 0
pool_mode = transaction
default_pool_size = ${connections}
max_client_conn = 500
server_round_robin = 1
`

const quoted = (text) => `"${text.replaceAll('"', '""')}"`

async function answers(url) {
  const client = new pg.Client(url).on("error", () => {})
  const answered = await client.connect().then(
    () => true,
    () => false
  )
  await client.end()
  return answered
}

/**
 * Serves every database of the server, each over that many connections. `url` is `serverUrl` by way of the pooler.
 *
 * @param {string} serverUrl
 * @param {number} connections
 * @returns {Promise<{ url: string, destroy: () => Promise<void> }>}
 */
export async function startPooler(serverUrl, connections) {
  const program = findPgBouncer()
  if (program === undefined) throw new Error("PgBouncer was not found. Install it, and put pgbouncer on PATH.")

  const [server, user, port] = [new pg.Client(serverUrl), unprivilegedUser(), await freePort()]
  const cwd = fs.mkdtempSync(join(tmpdir(), "docflow-pooler-"))
  if (user.uid !== undefined) fs.chownSync(cwd, user.uid, user.gid)
  fs.writeFileSync(join(cwd, "settings.ini"), settingsOf(server, port, connections))
  fs.writeFileSync(join(cwd, "users"), `${quoted(server.user)} ${quoted(server.password ?? "")}\n`)
  const child = spawn(program, ["settings.ini"], { ...user, cwd, stdio: "ignore" })
  const ended = once(child, "exit")
  const remove = () => {
    child.kill("SIGKILL")
    fs.rmSync(cwd, { recursive: true, force: true, maxRetries: 5 })
    withdraw()
    return ended
  }
  const withdraw = atExit(remove)

  const url = Object.assign(new URL(serverUrl), { hostname: "127.0.0.1", port }).href
  for (const giveUpAt = performance.now() + PATIENCE_MS; !(await answers(url)); await sleep(20)) {
    if (child.exitCode === null && performance.now() < giveUpAt) continue
    const log = fs.existsSync(join(cwd, "log")) ? fs.readFileSync(join(cwd, "log"), "utf8") : ""
    await remove()
    throw new Error(`PgBouncer did not start:\n${log}`)
  }
  return { url, destroy: async () => void (await remove()) }
}
