import { describe, expect } from "vitest"
import { startServer } from "../support/database.mjs"
import { LEASE_MS, openSite } from "../support/site.mjs"
import { canBreakPostgres, expectSound, open, scenario } from "../support/suite.js"
import { until } from "../support/waiting.mjs"

describe.skipIf(!canBreakPostgres).concurrent("a rescue", () => {
  for (const state of ["running", "succeeded"]) {
    scenario(`held between its read and its write leaves alone a job that is ${state} by then`, async (scope) => {
      const site = await open(scope)
      const [release, resume] = [site.calls.hold("validate"), site.calls.hold("rescue")]
      const victim = await site.puppet("a", { lease: LEASE_MS })
      await site.submit("orphan")
      await site.calls.nth("validate")
      await victim.kill()
      await site.puppet("late", { pausesRescue: true, queues: { notification: 1 } })
      await site.calls.nth("rescue")
      await site.puppet("b")
      await site.calls.nth("validate", 2)
      if (state === "succeeded") {
        release()
        await site.idle()
      }

      const before = await site.status("orphan")
      resume()
      expect((await site.calls.nth("rescued")).detail).toEqual({ refused: 1 })
      expect(await site.status("orphan")).toEqual(before)
      expect(before.stages.validate).toMatchObject({ state, attempts: 2 })
      release()
      await expectSound(site)
      expect(await site.outcomes("orphan", "validate")).toEqual(["a worker_lost", "b succeeded"])
    })
  }

  scenario("that Postgres crashes under still frees all 250 jobs", async (scope) => {
    const server = await startServer(scope)
    const site = await openSite(scope, await server.newDatabase())
    await site.submitMany(250)
    site.calls.hold({ stage: "validate", worker: "a" })
    const resume = site.calls.hold("rescue")
    const victim = await site.puppet("a", { lease: LEASE_MS, queues: { validation: 250 } })
    await site.calls.some("validate", 250)
    await victim.kill()
    const rescuer = await site.puppet("b", { lease: LEASE_MS, pausesRescue: true })
    await site.calls.nth("rescue")

    // The rescuer's write is under way, waiting for this lock, when the server goes.
    const lock = site.database.query("begin; lock docflow.ledger; select pg_sleep(600)").catch(() => {})
    await until(async () => (await site.database.sessions("wait_event = 'PgSleep'"))[0])
    resume()
    await until(async () => (await site.database.sessions("wait_event_type = 'Lock'"))[0])
    await server.stop("immediate")
    await Promise.all([lock, until(() => rescuer.log().includes("cannot use the database"))])
    await server.start()

    const { documents } = await expectSound(site)
    const losses = documents.map(({ attempts }) => attempts.filter(({ outcome }) => outcome === "worker_lost").length)
    expect(losses).toEqual(Array(250).fill(1))
  })

  scenario("revives nothing of a document rejected while a branch ran, or waited", async (scope) => {
    const site = await open(scope)
    site.calls.hold("preview")
    site.calls.hold("metadata")
    const victim = await site.puppet("a", { lease: LEASE_MS, queues: { conversion: 1 } })
    await site.puppet("b", { queues: { validation: 1, metadata: 2 } })
    await site.submit("runs", { ends: "rejected" })
    await site.calls.nth("preview")
    await site.submit("waits", { ends: "rejected" })
    const verdicts = await site.calls.some("metadata", 2)
    await victim.kill()
    for (const call of verdicts) call.answer({ fail: "corrupt" })
    for (const { name } of verdicts) await site.reaches(name, "rejected")

    await site.puppet("c", { queues: { conversion: 1, notification: 1 } })
    await until(async () => (await site.attempts("runs", "preview"))[0])
    const { documents } = await expectSound(site)
    for (const { stages } of documents) {
      expect(stages).toMatchObject({ preview: { state: "cancelled" }, finalize: { attempts: 0 } })
    }
    expect(await site.outcomes("runs", "preview")).toEqual(["a worker_lost"])
    expect([site.calls.all("preview").length, site.calls.all("notify").length]).toEqual([1, 0])
  })

  scenario("finds one orphan behind 1,000 live jobs, whose branches then end together and join once", async (scope) => {
    const count = 1000
    const site = await open(scope)
    await site.submitMany(count)
    const releases = [site.calls.hold("preview"), site.calls.hold("metadata")]
    // Nobody polls and no lease runs out, so a lost wake-up would never be made good.
    const unaided = { lease: "1 hour", pollInterval: "1 day" }
    await site.puppet("others", {
      pollInterval: "1 day",
      queues: { validation: 20, notification: 20 }
    })
    await site.puppet("left", { ...unaided, queues: { conversion: count } })
    await site.puppet("right", { ...unaided, queues: { metadata: count } })
    await Promise.all([site.calls.some("preview", count), site.calls.some("metadata", count)])

    const victim = await site.puppet("victim", { lease: LEASE_MS, queues: { conversion: 1 } })
    await site.submit("orphan")
    await site.calls.nth({ stage: "preview", name: "orphan" })
    await victim.kill()
    await site.reaches("orphan", "retrying", "preview")
    expect(await site.outcomes("orphan", "preview")).toEqual(["victim worker_lost"])

    for (const release of releases) release()
    const { documents, received } = await expectSound(site)
    expect(documents.filter(({ attempts }) => attempts.length !== 5).map(({ key }) => key)).toEqual(["orphan"])
    expect(received).toHaveLength(count + 1)
  })
})
