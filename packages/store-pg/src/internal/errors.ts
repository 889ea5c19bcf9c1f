/** Classifies the driver's errors, once. */
import { Store } from "docflow"
import * as Predicate from "effect/Predicate"

/** A lock timeout, a deadlock, a serialization failure, or a cancelled statement. */
const BUSY = /^(55P03|40P01|40001|57014)$/
/** Faults in the statement or its data. Any other error may have come after the commit, or may pass by itself. */
const REFUSED = /^(0A|2[0-3]|25P02|3F|42|44|54|P0)/

export const READ_ONLY = "25006"

const field = (error: unknown, name: string): string | undefined =>
  Predicate.hasProperty(error, name) && typeof error[name] === "string" ? error[name] : undefined

/** The SQLSTATE of an error from the server, or Node's code for one from the network. */
export const codeOf = (cause: unknown): string => field(cause, "code") ?? ""

export const classify = (cause: unknown): Store.StoreError => {
  const code = codeOf(cause)
  const reason = BUSY.test(code) ? "busy" : REFUSED.test(code) ? "refused" : "unavailable"
  // The cause's `detail` can quote a row, so only its message is passed on as text.
  const said = field(cause, "message") || code || String(cause)
  const message = code === READ_ONLY ? "the database is a standby, or the session is read-only" : said
  return new Store.StoreError({ reason, message, cause })
}
