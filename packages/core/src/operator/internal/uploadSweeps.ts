/** The two passes over upload sessions: one ends those that are overdue, and the other removes what has ended. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { type Chore, chore, type Trouble } from "../../documents/internal/chore.js"
import type { Dependencies } from "../../documents/internal/intake.js"
import { removeRecord } from "../../documents/internal/records.js"
import * as Sessions from "../../documents/internal/sessions.js"
import { removeInput, stagingKey } from "../../documents/internal/tombstone.js"
import type { Reader, Store } from "../../engine/index.js"
import { carryOut, countOf, type Findings } from "./findings.js"
import { PAGE, pagesOf } from "./walks.js"

/** For so long past its deadline, a completed session can still tell a caller who lost the answer. */
const REMEMBER_MS = 86_400_000

export const allSessions = (
  reader: Reader.Service,
  tenant?: string
): Stream.Stream<Sessions.Session, Store.StoreError> =>
  Stream.flattenIterables(
    pagesOf(
      (after) => Sessions.read(reader, { after, limit: PAGE, tenant }),
      ({ record }) => record.id
    )
  )

const isOverdue = (session: Sessions.Session, now: number): boolean =>
  Sessions.isOpen(session) && session.expiresAt <= now

const isSpent = (session: Sessions.Session, now: number): boolean =>
  session.state === "completed" ? session.expiresAt + REMEMBER_MS <= now : !Sessions.isOpen(session)

/** For a session that has ended. The row goes last, so that bytes which could not be removed are not forgotten. */
const purge = (dependencies: Dependencies, { record, used }: Sessions.Session): Effect.Effect<void, Trouble> =>
  Effect.all([
    used ? dependencies.blobs.remove(stagingKey(record.id)) : removeInput(dependencies.blobs, record.id),
    removeRecord(dependencies, record),
    Effect.annotateLogs(Effect.logInfo("docflow.upload.deleted"), { upload: record.id })
  ])

export const purgeIfEnded = (dependencies: Dependencies, id: string): Effect.Effect<void, Trouble> =>
  Effect.flatMap(Sessions.read(dependencies.reader, { id }), ([session]) =>
    session && !Sessions.isOpen(session) ? purge(dependencies, session) : Effect.void
  )

const sessionsThat = (
  { reader }: Dependencies,
  isDue: (session: Sessions.Session, now: number) => boolean
): Stream.Stream<Sessions.Session, Store.StoreError> =>
  Stream.flatMap(reader.now, (now) => Stream.filter(allSessions(reader), (session) => isDue(session, now)))

const bytesOf = ({ received, used }: Sessions.Session): number => (used ? 0 : (received?.bytes ?? 0))

const overdueUploads = (dependencies: Dependencies): Findings =>
  Stream.map(sessionsThat(dependencies, isOverdue), (session) => ({
    kind: "overdue_upload",
    target: session.record.id,
    bytes: bytesOf(session),
    remove: Effect.map(Sessions.close(dependencies, session.record.id, { state: "expired" }), (how) => how === "closed")
  }))

export const endedUploads = (dependencies: Dependencies): Findings =>
  Stream.map(sessionsThat(dependencies, isSpent), (session) => ({
    kind: "ended_upload",
    target: session.record.id,
    bytes: bytesOf(session),
    remove: Effect.as(purge(dependencies, session), true)
  }))

/** Overdue sessions, taken through both passes at once. */
export const staleUploads = (dependencies: Dependencies): Findings =>
  Stream.map(overdueUploads(dependencies), (finding) => ({
    ...finding,
    remove: Effect.tap(finding.remove, () => purgeIfEnded(dependencies, finding.target))
  }))

const sweep = (name: string, findings: Findings, done: string): Chore<null> =>
  chore(name, {
    args: Schema.Null,
    single: true,
    run: () =>
      Effect.map(carryOut(findings, true), (report) => ({
        sessionsFound: countOf(report) + report.spared + report.errors,
        [done]: countOf(report),
        errors: report.errors
      }))
  })

export const expireUploads = (dependencies: Dependencies): Chore<null> =>
  sweep("expire-uploads", overdueUploads(dependencies), "sessionsAborted")

export const purgeUploads = (dependencies: Dependencies): Chore<null> =>
  sweep("purge-uploads", endedUploads(dependencies), "sessionsDeleted")
