// The tarball from which the embedded database is first made. It takes seconds, so it is cached.
import { createHash } from "node:crypto"
import * as fs from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { setFlagsFromString } from "node:v8"

async function make() {
  // Optimising Postgres would take longer than this runs it.
  setFlagsFromString("--wasm-tiering-budget=1000000000")
  const { PGlite } = await import("@electric-sql/pglite")
  const dataDir = fs.mkdtempSync(join(tmpdir(), "docflow-empty-"))
  try {
    const database = await PGlite.create({ dataDir })
    // One backend reaches one database. The templates would triple the files and, never vacuumed, age for ever.
    for (const name of ["template0", "template1"]) {
      await database.exec(`ALTER DATABASE ${name} IS_TEMPLATE false`)
      await database.exec(`DROP DATABASE ${name}`)
    }
    // Leaves behind the log of initdb's own work, which is half of the bytes.
    await database.exec("SELECT pg_switch_wal()")
    await database.close()
    const log = join(dataDir, "pg_wal")
    const segments = fs.readdirSync(log).filter((name) => /^[0-9A-F]{24}$/.test(name))
    for (const spare of segments.sort().slice(1)) fs.rmSync(join(log, spare))
    // Dumped while shut down, so that a first start needs no recovery.
    const { fs: stopped } = await PGlite.create({ dataDir, noInitDb: true })
    return Buffer.from(await (await stopped.dumpTar("data", "gzip")).arrayBuffer())
  } finally {
    fs.rmSync(dataDir, { recursive: true, force: true })
  }
}

export async function writeEmptyDatabase(target) {
  const key = createHash("sha256")
    .update(fs.readFileSync(new URL(import.meta.url)))
    .update(fs.readFileSync("node_modules/@electric-sql/pglite/package.json"))
    .digest("hex")
  const cached = `node_modules/.cache/docflow/empty-database-${key.slice(0, 16)}.tar.gz`
  if (!fs.existsSync(cached)) {
    fs.mkdirSync(dirname(cached), { recursive: true })
    fs.writeFileSync(`${cached}.${process.pid}`, await make())
    fs.renameSync(`${cached}.${process.pid}`, cached)
  }
  fs.copyFileSync(cached, target)
}
