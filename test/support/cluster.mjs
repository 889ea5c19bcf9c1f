// A private Postgres cluster made with the machine's own initdb. Plain JavaScript, so that scripts can import it too.
import { execFile, execFileSync, spawn, spawnSync } from "node:child_process"
import { randomBytes, randomInt } from "node:crypto"
import { once } from "node:events"
import * as fs from "node:fs"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { delimiter, dirname, join } from "node:path"
import { promisify } from "node:util"

const suffix = process.platform === "win32" ? ".exe" : ""

/** The folder that holds `initdb`, `pg_ctl` and `postgres`, or undefined on a machine without a Postgres server. */
export function findPostgres() {
  const debian = "/usr/lib/postgresql"
  const newestFirst = fs.existsSync(debian) ? fs.readdirSync(debian).sort((a, b) => Number(b) - Number(a)) : []
  return (
    [
      ...(process.env.PATH ?? "").split(delimiter),
      spawnSync("pg_config", ["--bindir"], { encoding: "utf8" }).stdout?.trim(),
      ...newestFirst.map((version) => join(debian, version, "bin"))
    ]
      .filter((folder) => folder && fs.existsSync(join(folder, `initdb${suffix}`)))
      .map((folder) => dirname(fs.realpathSync(join(folder, `initdb${suffix}`))))
      // Client-only packages, such as Homebrew's libpq, have initdb but no server.
      .find((folder) => fs.existsSync(join(folder, `postgres${suffix}`)))
  )
}

/** Postgres and PgBouncer refuse to run as root. */
export function unprivilegedUser() {
  if (process.getuid?.() !== 0) return {}
  const id = (flag) => Number(execFileSync("id", [flag, "nobody"], { encoding: "utf8" }))
  return { uid: id("-u"), gid: id("-g") }
}

/** Below those that the system gives out, any of which another test could get while a server is starting or down. */
export async function freePort() {
  const [server, port] = [createServer(), randomInt(10_000, 32_768)]
  try {
    await once(server.listen(port, "127.0.0.1"), "listening")
  } catch (error) {
    if (error.code !== "EADDRINUSE") throw error
    return freePort()
  }
  await once(server.close(), "close")
  return port
}

/** Runs `cleanUp` however this process ends, short of SIGKILL. Returns a function that withdraws it. */
export function atExit(cleanUp) {
  const signals = ["SIGINT", "SIGTERM", "SIGHUP"]
  const exit = () => process.exit(1)
  process.on("exit", cleanUp)
  for (const signal of signals) process.on(signal, exit)
  return () => {
    process.off("exit", cleanUp)
    for (const signal of signals) process.off(signal, exit)
  }
}

/**
 * Starts a new cluster on a free loopback port. `url` stays the same across `stop` and `start`.
 *
 * @param {{ fsync?: boolean, settings?: Record<string, string | number | boolean> }} [options]
 *   `fsync` is on unless turned off; `settings` go into postgresql.conf.
 * @returns {Promise<{
 *   url: string,
 *   stop: (mode?: "smart" | "fast" | "immediate") => Promise<void>,
 *   start: () => Promise<void>,
 *   destroy: () => Promise<void>
 * }>}
 */
export async function startCluster({ fsync = true, settings = {} } = {}) {
  const bin = findPostgres()
  if (bin === undefined) throw new Error("No Postgres server was found. Install one, and put its initdb on PATH.")

  const user = unprivilegedUser()
  const root = fs.mkdtempSync(join(tmpdir(), "docflow-cluster-"))
  const [data, log, passwordFile] = ["data", "log", "password"].map((name) => join(root, name))
  const options = { ...user, cwd: root, env: { ...process.env, LC_ALL: "C" } }
  const control = (...args) => [join(bin, "pg_ctl"), ["--pgdata", data, "--wait", ...args]]
  const stop = async (mode = "fast") => void (await promisify(execFile)(...control("stop", "--mode", mode), options))
  const start = async () => {
    // The server inherits pg_ctl's output on Windows, so a pipe would never close.
    const [code] = await once(spawn(...control("start", "--log", log), { ...options, stdio: "ignore" }), "exit")
    if (code !== 0) throw new Error(`Postgres did not start:\n${fs.readFileSync(log, "utf8")}`)
  }
  const remove = () => {
    spawnSync(...control("stop", "--mode", "immediate"), options)
    fs.rmSync(root, { recursive: true, force: true })
    withdraw()
  }
  const withdraw = atExit(remove)

  try {
    const password = randomBytes(16).toString("hex")
    fs.writeFileSync(passwordFile, password)
    if (user.uid !== undefined) for (const path of [root, passwordFile]) fs.chownSync(path, user.uid, user.gid)
    const flags = ["--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
    await promisify(execFile)(join(bin, "initdb"), [...flags, "--pwfile", passwordFile, data], options)

    const port = await freePort()
    const all = { fsync, max_connections: 200, ...settings, listen_addresses: "127.0.0.1", port }
    const lines = Object.entries({ unix_socket_directories: "", ...all }).map(
      ([name, value]) => `${name} = '${String(value).replaceAll("'", "''")}'\n`
    )
    fs.appendFileSync(join(data, "postgresql.conf"), lines.join(""))
    await start()
    return {
      url: `postgres://postgres:${password}@127.0.0.1:${port}/postgres`,
      stop,
      start,
      destroy: async () => remove()
    }
  } catch (error) {
    remove()
    throw error
  }
}
