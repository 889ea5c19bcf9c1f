/** Runs every pass of clean-up at once, or shows what they would do. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { type Dependencies, refuseInTransaction } from "../../documents/internal/intake.js"
import { checkDuration } from "../../documents/internal/time.js"
import * as Audit from "../Audit.js"
import type { Service } from "../Docflow.js"
import * as Retention from "../Retention.js"
import { expired } from "./expiry.js"
import { carryOut, countsOf } from "./findings.js"
import { DEFAULT_MIN_AGE_MS, findOrphans } from "./orphans.js"
import { endedUploads, staleUploads } from "./uploadSweeps.js"

export const makeCleanup = (dependencies: Dependencies): Pick<Service, "cleanup" | "retention"> => {
  const { blobs, engine, reader } = dependencies
  const retention = Retention.make(engine, reader)
  return {
    retention,
    cleanup: Effect.fnUntraced(function* ({ actor, apply, keep = {}, message, olderThan = DEFAULT_MIN_AGE_MS } = {}) {
      const applied = apply === true
      yield* refuseInTransaction(dependencies, "Clean up after it has ended.")
      const minAgeMs = yield* checkDuration("olderThan", olderThan)
      const policy = yield* Retention.amend(yield* retention.get, keep)
      const now = yield* reader.now
      const findings = endedUploads(dependencies).pipe(
        Stream.concat(staleUploads(dependencies)),
        Stream.concat(expired(dependencies, policy, now)),
        Stream.concat(findOrphans(dependencies, minAgeMs))
      )
      const clean = Effect.fnUntraced(function* (begin: Audit.Begin) {
        if (applied) yield* begin
        const report = yield* carryOut(findings, applied)
        const { bytes, files: count } = yield* blobs.sweep({ before: now - minAgeMs, dryRun: !applied })
        return count > 0
          ? { ...report, totals: [...report.totals, { kind: "set_aside" as const, count, bytes }] }
          : report
      })
      const deed = { action: "cleanup", actor, message, details: policy }
      return yield* Audit.around(engine, deed, clean, ({ totals }) => countsOf(totals))
    })
  }
}
