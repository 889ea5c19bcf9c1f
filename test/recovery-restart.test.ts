import { describe, expect } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { sqlDatabase } from "./support/backends.js"
import { startCluster } from "./support/cluster.mjs"
import { makeInstallation } from "./support/installation.js"
import { canStartCluster } from "./support/postgres.js"
import { scenarios } from "./support/scenario.js"
import { eventually } from "./support/time.js"

const setUp = Effect.gen(function* () {
  const cluster = yield* Effect.acquireRelease(
    Effect.promise(() => startCluster({ fsync: false })),
    ({ destroy }) => Effect.promise(destroy)
  )
  return { cluster, ...(yield* makeInstallation(sqlDatabase({ url: cluster.url }))) }
})

describe.skipIf(!canStartCluster)("when Postgres crashes and restarts", () => {
  scenarios(setUp).live(
    "a worker keeps what it finished, and hears of new work",
    function* ({ cluster, logs, ...given }) {
      const down = yield* Effect.makeLatch()
      const converter = given.converter({ preview: () => down.await })
      const [worker, client] = [yield* given.open({ converter }), yield* given.open()]
      yield* worker.work({ pollInterval: "1 day" })
      const id = yield* client.add()
      const waiter = yield* Effect.fork(client.wait(id))
      yield* client.reaches(id, "metadata", "succeeded")
      yield* client.reaches(id, "preview", "running")

      yield* Effect.promise(() => cluster.stop("immediate"))
      yield* down.open
      yield* eventually(() => logs.length > 0)
      expect(yield* Effect.flip(client.status(id))).toMatchObject({ _tag: "StoreError", reason: "unavailable" })
      yield* Effect.promise(cluster.start)

      expect(yield* Fiber.join(waiter)).toMatchObject({ state: "completed", stages: { preview: { attempts: 1 } } })
      expect((yield* client.wait(yield* client.add())).state).toBe("completed")
      expect([converter.calls.preview, yield* Stream.runCount(client.eventLog)]).toEqual([2, 2])
      expect(logs).toEqual([expect.stringContaining("cannot use the database"), "INFO The database is back."])
    }
  )
})
