import { apply } from "./001/apply.js"
import { claims } from "./001/claims.js"
import { exchange } from "./001/exchange.js"
import { floors } from "./001/floors.js"
import { groups } from "./001/groups.js"
import { leases } from "./001/leases.js"
import { limits } from "./001/limits.js"
import { queueLoads } from "./001/loads.js"
import { prune } from "./001/prune.js"
import { publish } from "./001/publish.js"
import { tables } from "./001/tables.js"
import { views } from "./001/views.js"

export interface Migration {
  /** True if code that does not know this migration can no longer use the schema. */
  readonly incompatible: boolean
  /** Takes the schema's quoted name. */
  readonly sql: (schema: string) => string
}

/** Numbered from 1 by position. A released migration never changes. */
export const migrations: ReadonlyArray<Migration> = [
  {
    incompatible: true,
    sql: (schema) =>
      [tables, views, apply, limits, claims, floors, exchange, leases, prune, publish, queueLoads, groups]
        .map((part) => part(schema))
        .join("")
  }
]
