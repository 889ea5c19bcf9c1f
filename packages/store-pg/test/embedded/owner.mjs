// An owner with limits of the test's choosing. It notes each file it syncs, and fails to sync once "disk-broken" exists.
import fs from "node:fs"
import { own } from "../../../../dist/store-pg/src/embedded/owner.js"

const paths = new Map()
const { openSync } = fs
fs.openSync = (path, ...rest) => {
  const descriptor = openSync(path, ...rest)
  paths.set(descriptor, path)
  return descriptor
}
for (const name of ["fsyncSync", "fdatasyncSync"]) {
  const sync = fs[name]
  fs[name] = (descriptor) => {
    if (fs.existsSync("disk-broken")) throw new Error("EIO: i/o error")
    sync(descriptor)
    fs.appendFileSync("synced", `${paths.get(descriptor)}\n`)
  }
}

await own(process.argv[2], {
  template: new URL("../../../../dist/empty-database.tar.gz", import.meta.url),
  idleTransactionMs: 60_000,
  idleExitMs: 60_000,
  maintenanceMs: 60_000,
  ...JSON.parse(process.argv[3])
})
process.send("ready")
