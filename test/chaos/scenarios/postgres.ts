import { describe, expect } from "vitest"
import { startServer, startStandby } from "../support/database.mjs"
import { progress, startLoad } from "../support/load.mjs"
import { startProxy } from "../support/proxy.mjs"
import { LEASE_MS, openSite } from "../support/site.mjs"
import { canBreakPostgres, expectSound, open, scenario } from "../support/suite.js"
import { range, sleep, until } from "../support/waiting.mjs"

const lines = (worker) => worker.log().trim().split("\n")

/** Everything reaches the database through one address, which can be moved to a standby. */
const replicated = async (scope, options) => {
  const primary = await startServer(scope)
  const database = await primary.newDatabase()
  const address = await startProxy(scope, database.url)
  const site = await openSite(scope, database, { url: address.url })
  return { primary, address, site, standby: await startStandby(scope, primary, options) }
}

describe.skipIf(!canBreakPostgres).concurrent("workers outlast", () => {
  scenario("20 seconds at a standby that refuses writes, with few tries and two lines of log", async (scope) => {
    const { address, primary, site, standby } = await replicated(scope)
    const worker = await site.puppet("a")
    const release = site.calls.hold("preview")
    await site.submit("waiting")
    await site.calls.nth("preview")

    address.moveTo(standby.port)
    address.hangUp()
    release()
    await sleep(20_000)
    // The standby has the primary's settings, and so writes to the same log.
    const refusals = primary.log().split(" 25006 ERROR:").length - 1
    address.moveTo(new URL(primary.url).port)

    // No connection is cut this time: the worker has to leave the standby by itself.
    await expectSound(site)
    expect(lines(worker)).toEqual([
      expect.stringContaining("cannot use the database"),
      expect.stringContaining("is back")
    ])
    expect(refusals).toBeGreaterThan(0)
    expect(refusals).toBeLessThan(100)
  })

  scenario("a failover to a synchronous replica, and no accepted document is lost", async (scope) => {
    const { address, primary, site, standby } = await replicated(scope, { synchronous: true })
    const workers = await Promise.all(["a", "b"].map((name) => site.puppet(name)))
    const stopLoad = startLoad(scope, site)
    await progress(site, 20)
    const release = site.calls.hold("preview")
    const unfinished = () => site.accepted.size - new Set(site.calls.all("notify").map(({ name }) => name)).size
    await until(() => unfinished() >= 50)

    const failedAt = Date.now()
    await primary.stop("immediate")
    const backlog = [...site.accepted.keys()].filter((name) => site.calls.all({ stage: "notify", name }).length === 0)
    release()
    await standby.promote()
    address.moveTo(standby.port)
    const promotedAt = Date.now()
    await progress(site, 20)
    await stopLoad()

    expect(workers.map((worker) => worker.isAlive())).toEqual([true, true])
    const { documents } = await expectSound(site)
    const ends = documents.filter(({ key }) => backlog.includes(key)).map(({ updatedAt }) => Date.parse(updatedAt))
    const figures = {
      backlog: backlog.length,
      promotionMs: promotedAt - failedAt,
      firstCompletionAfterPromotionMs: Math.min(...ends) - promotedAt,
      backlogClearedAfterPromotionMs: Math.max(...ends) - promotedAt
    }
    console.log(`Failover: ${JSON.stringify(figures)}`)
  })

  scenario("a crash of Postgres for longer than their leases, and take no job from each other", async (scope) => {
    const server = await startServer(scope)
    const site = await openSite(scope, await server.newDatabase())
    await Promise.all(["a", "b"].map((name) => site.puppet(name, { lease: LEASE_MS })))
    const stopLoad = startLoad(scope, site)
    await progress(site)
    const release = site.calls.hold("preview")
    const held = await until(
      () => site.calls.all({ stage: "preview", answered: false }),
      ({ length }) => length === 8
    )

    await server.stop("immediate")
    await until(() => held.every(({ interrupted }) => interrupted))
    release()
    await server.start()
    await progress(site)
    await stopLoad()

    const { documents } = await expectSound(site)
    const outcomes = documents.flatMap(({ attempts }) => attempts.map(({ outcome }) => outcome))
    expect(outcomes).toContain("interrupted")
    expect(outcomes).not.toContain("worker_lost")
  })

  scenario("the killing of every backend, again and again, and run no conversion twice", async (scope) => {
    const site = await open(scope)
    await Promise.all(["a", "b"].map((name) => site.puppet(name, { lease: "30 seconds" })))
    const stopLoad = startLoad(scope, site, { pauseMs: 30 })
    for (const _ of range(15)) {
      await progress(site, 3)
      await until(site.database.killBackends)
    }
    await stopLoad()

    await expectSound(site)
    for (const stage of ["validate", "preview", "metadata", "notify"]) {
      expect(site.calls.all(stage)).toHaveLength(site.accepted.size)
    }
  })
})
