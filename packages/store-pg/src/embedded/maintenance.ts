/** The work of Postgres's autovacuum and checkpointer, which PGlite does not run. */
import type { Backend } from "./backend.js"

/** Bounds the log on disk, and the time that recovery takes. */
const checkpointBytes = 32 * 1024 * 1024

/** Thresholds grow with the table, as autovacuum's do, so that the cost per changed row stays constant. */
const dueCommands = `
  SELECT concat_ws(' ', CASE WHEN needs_vacuum THEN 'VACUUM' END, CASE WHEN needs_analyze THEN 'ANALYZE' END, oid::regclass)
  FROM pg_class, LATERAL (SELECT
    pg_stat_get_dead_tuples(oid) > 2000 + 0.2::float8 * reltuples
      OR pg_stat_get_ins_since_vacuum(oid) > 20000 + 0.5::float8 * reltuples
      OR age(relfrozenxid) > 200000000 AS needs_vacuum,
    relkind <> 't' AND relname <> 'pg_statistic'
      AND pg_stat_get_mod_since_analyze(oid) > 2000 + 0.5::float8 * reltuples AS needs_analyze
  ) due
  WHERE relkind IN ('r', 'm', 't') AND (needs_vacuum OR needs_analyze)`

/** Gives a function that does whatever has come due since its last call. It costs little when nothing was written. */
export const makeMaintenance = (backend: Backend): (() => void) => {
  const logPosition = (): number => Number(backend.query("SELECT pg_current_wal_insert_lsn() - '0/0'")[0])
  let checkpointed = logPosition()
  let inspected = checkpointed
  return () => {
    if (logPosition() === inspected) return
    backend.query("SELECT pg_stat_force_next_flush()")
    for (const command of backend.query(dueCommands)) backend.query(command)
    inspected = logPosition()
    if (inspected - checkpointed < checkpointBytes) return
    backend.query("CHECKPOINT")
    checkpointed = inspected
  }
}
