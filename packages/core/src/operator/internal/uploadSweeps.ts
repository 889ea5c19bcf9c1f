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

export const isOverdue = (session: Sessions.Session, now: number): boolean =>
  Sessions.isOpen(session) && session.expiresAt <= now

export const isSpent = (session: Sessions.Session, now: number): boolean =>
  session.state === "completed" ? session.expiresAt + REMEMBER_MS <= now : !Sessions.isOpen(session)

/** For a session that has ended. The row goes last, so that bytes which could not be removed are not forgotten. */
export const purge = (dependencies: Dependencies, { record, used }: Sessions.Session): Effect.Effect<void, Trouble> =>
  Effect.all([
    used ? dependencies.blobs.remove(stagingKey(record.id)) : removeInput(dependencies.blobs, record.id),
    removeRecord(dependencies, record),
    Effect.annotateLogs(Effect.logInfo("docflow.upload.deleted"), { upload: record.id })
  ])

/** One session's trouble does not stop the rest. `act` says whether it did anything. */
const sweep = Effect.fnUntraced(function* (
  { reader }: Dependencies,
  isDue: (session: Sessions.Session, now: number) => boolean,
  act: (session: Sessions.Session) => Effect.Effect<boolean, Trouble>
): Effect.fn.Return<{ found: number; done: number; errors: number }, Store.StoreError> {
  const now = yield* reader.now
  const counts = { found: 0, done: 0, errors: 0 }
  const due = Stream.filter(allSessions(reader), (session) => isDue(session, now))
  yield* Stream.runForEach(due, (session) => {
    counts.found++
    return Effect.matchEffect(act(session), {
      onSuccess: (done) => Effect.sync(() => void (done && counts.done++)),
      onFailure: ({ message, reason }) => {
        counts.errors++
        const facts = { upload: session.record.id, reason, detail: message }
        return Effect.annotateLogs(Effect.logWarning("docflow.upload.error"), facts)
      }
    })
  })
  return counts
})

export const expireUploads = (dependencies: Dependencies): Chore<null> =>
  chore("expire-uploads", {
    args: Schema.Null,
    single: true,
    run: () =>
      sweep(dependencies, isOverdue, ({ record }) =>
        Effect.map(Sessions.close(dependencies, record.id, { state: "expired" }), (outcome) => outcome === "closed")
      ).pipe(Effect.map(({ done, errors, found }) => ({ sessionsFound: found, sessionsAborted: done, errors })))
  })

export const purgeUploads = (dependencies: Dependencies): Chore<null> =>
  chore("purge-uploads", {
    args: Schema.Null,
    single: true,
    run: () =>
      sweep(dependencies, isSpent, (session) => Effect.as(purge(dependencies, session), true)).pipe(
        Effect.map(({ done, errors, found }) => ({ sessionsFound: found, sessionsDeleted: done, errors }))
      )
  })
