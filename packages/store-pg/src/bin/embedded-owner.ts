/** The embedded database's background process. Clients launch it, with the database's directory as its argument. */
import { own, type Report } from "../embedded/owner.js"

const report: Report = await own(process.argv[2] ?? "", {
  template: new URL("../empty-database.tar.gz", import.meta.url),
  idleTransactionMs: 5000,
  idleExitMs: 30_000,
  maintenanceMs: 1000
}).then(
  () => ({}),
  (error: Error) => ({ failure: error.message })
)

// The callback also runs, with an error, when the client has gone; the owner serves others all the same.
process.send?.(report, () => {
  if (report.failure !== undefined) process.exit(1)
  if (process.connected) process.disconnect?.()
})
