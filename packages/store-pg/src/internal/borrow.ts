/**
 * Lends a connection for one statement. A statement made through the client opens a span and a scope, which cost as
 * much as the round trip itself, and a worker's commits come in chains. So connections are kept for a moment after use.
 */
import { type SqlClient, TransactionConnection } from "@effect/sql/SqlClient"
import type { Connection } from "@effect/sql/SqlConnection"
import type { SqlError } from "@effect/sql/SqlError"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Scope from "effect/Scope"

const KEEP_MS = 200

interface Reserved {
  readonly connection: Connection
  readonly scope: Scope.CloseableScope
}

/** Uses the connection of the caller's transaction, if there is one. */
export type Borrow = <A>(use: (connection: Connection) => Effect.Effect<A, SqlError>) => Effect.Effect<A, SqlError>

export const makeBorrow = Effect.fnUntraced(function* (sql: SqlClient): Effect.fn.Return<Borrow, never, Scope.Scope> {
  const spares: Array<Reserved> = []
  const anySpare = Effect.unsafeMakeLatch(false)
  let borrowers = 0
  let closed = false

  const giveBack = ({ scope }: Reserved): Effect.Effect<void> => Scope.close(scope, Exit.void)
  const giveAllBack = Effect.uninterruptible(
    Effect.suspend(() => {
      anySpare.unsafeClose()
      return Effect.forEach(spares.splice(0), giveBack, { discard: true })
    })
  )
  yield* Effect.addFinalizer(() => {
    closed = true
    return giveAllBack
  })
  const sweep = Effect.forever(Effect.zipRight(anySpare.await, Effect.delay(giveAllBack, KEEP_MS)))
  yield* Effect.forkScoped(Effect.interruptible(Effect.withClock(sweep, Clock.make())))

  const reserve = Effect.flatMap(Scope.make(), (scope) =>
    Effect.map(Scope.extend(sql.reserve, scope), (connection): Reserved => ({ connection, scope }))
  )
  const take = Effect.suspend(() => {
    const spare = spares.pop()
    if (spare) return Effect.succeed(spare)
    borrowers++
    return Effect.ensuring(
      reserve,
      Effect.sync(() => borrowers--)
    )
  })
  const keep = (reserved: Reserved, exit: Exit.Exit<unknown, unknown>): Effect.Effect<void> => {
    // Someone who is waiting for the pool comes first.
    if (Exit.isFailure(exit) || borrowers > 0 || closed) return giveBack(reserved)
    spares.push(reserved)
    return anySpare.open
  }

  // In a root fiber, so that an interrupted caller leaves the statement to finish. The client would cancel it through
  // this same pool, which may be full, and by a process id that behind a pooler is somebody else's.
  const detached: Borrow = (use) =>
    Effect.async((resume) => {
      const statement = Effect.flatMap(take, (reserved) =>
        Effect.flatMap(Effect.exit(use(reserved.connection)), (exit) => Effect.zipRight(keep(reserved, exit), exit))
      )
      Effect.runFork(statement).addObserver(resume)
    })

  return (use) =>
    Effect.flatMap(Effect.serviceOption(TransactionConnection), (transaction) =>
      Option.isSome(transaction) ? use(transaction.value[0]) : detached(use)
    )
})
