import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect } from "vitest"
import { validPdf } from "../../../fixtures/pdfs.mjs"
import { findPgBouncer } from "../../support/pooler.mjs"
import { startPgBouncer } from "../support/database.mjs"
import { startProxy } from "../support/proxy.mjs"
import { digestOf, LEASE_MS, prepareSite } from "../support/site.mjs"
import { canBreakPostgres, expectSound, open, scenario, sharedServer } from "../support/suite.js"
import { until } from "../support/waiting.mjs"

const LISTENING = "query ilike 'listen %'"

describe.skipIf(!canBreakPostgres).concurrent("connections", () => {
  for (const fate of ["killed", "black-holed"]) {
    scenario(`polling carries on when the LISTEN connection is ${fate}, and fast pickup returns`, async (scope) => {
      const site = await open(scope)
      const proxy = await startProxy(scope, site.database.url)
      const settings = { url: proxy.url, lease: "1 hour" }
      await site.puppet("polls", { ...settings, queues: { validation: 1 }, reportsHealth: true })
      const healthWith = (hints: string) =>
        until(
          () => site.calls.all("health").at(-1)?.detail,
          (health) => health?.hints === hints
        )
      const others = { conversion: 1, metadata: 1, notification: 1 }
      await site.puppet("listens", { ...settings, queues: others, pollInterval: "1 day" })
      await site.submit("before")
      await site.idle()
      await until(
        () => site.database.sessions(LISTENING),
        ({ length }) => length === 2
      )

      await healthWith("live")

      // Replacements are silenced too, so that only polling can find the next document.
      const born = performance.now()
      proxy.blackHole(({ listens, openedAt }) => listens && (fate === "black-holed" || openedAt > born))
      if (fate === "killed") expect(await site.database.killBackends(LISTENING)).toBe(2)
      await site.submit("during")
      expect((await site.reaches("during", "succeeded", "validate")).stages.preview.state).toBe("queued")
      expect(await healthWith("down")).toMatchObject({ ready: true, problems: [expect.stringContaining("LISTEN")] })

      proxy.mend()
      expect(await healthWith("live")).toMatchObject({ ready: true, problems: [] })
      await site.reaches("during", "completed")
      await site.submit("after")
      await expectSound(site)
    })
  }

  scenario("a worker whose network goes silent gives up its jobs before they are taken, and rejoins", async (scope) => {
    const site = await open(scope)
    const proxy = await startProxy(scope, site.database.url)
    const release = site.calls.hold({ stage: "validate", worker: "a" })
    await site.puppet("a", { url: proxy.url, lease: LEASE_MS })
    await site.submit("stranded")
    const stranded = await site.calls.nth("validate")
    let overlapped: boolean | undefined
    site.calls.on({ stage: "validate", worker: "b" }, (call) => {
      overlapped = !stranded.interrupted
      call.answer()
    })

    proxy.blackHole()
    const other = await site.puppet("b")
    await site.reaches("stranded", "completed")
    expect(overlapped).toBe(false)
    await other.stop()

    release()
    proxy.mend()
    await site.submit("after")
    await expectSound(site)
    expect(await site.outcomes("stranded", "validate")).toEqual(["a worker_lost", "b succeeded"])
  })

  describe.skipIf(findPgBouncer() === undefined).concurrent("with pgbouncer installed", () => {
    scenario("migrate, submit, work, cancel and a rescue all pass through transaction pooling", async (scope) => {
      const server = await sharedServer()
      const database = await server.newDatabase()
      const empty = await prepareSite(scope, database, { url: await startPgBouncer(scope, database) })
      const command = async (...args) => {
        const { code, stderr, stdout } = await empty.cli([...args, "--json"]).ended
        expect(code, stderr).toBe(0)
        return JSON.parse(stdout)
      }
      const migrations = await Promise.all([command("migrate"), command("migrate")])
      expect(migrations.filter(({ applied }) => applied > 0)).toHaveLength(1)

      const site = await empty.open()
      const [file, content] = [join(site.folder, "lease.pdf"), validPdf({ title: `"Lease" \\ 'é' $1` })]
      writeFileSync(file, content)
      const { document } = await command("submit", file, "--key", "lease")
      site.accepted.set("lease", { id: document, digest: digestOf(content), ends: "completed" })
      expect(await site.work({}, ["--until-idle"]).ended).toMatchObject({ code: 0 })
      expect((await command("status", "lease")).metadata.title).toBe(`"Lease" \\ 'é' $1`)

      site.calls.hold({ stage: "validate", worker: "a" })
      const victim = await site.puppet("a", { lease: LEASE_MS })
      await site.submit("unwanted", { ends: "cancelled" })
      const unwanted = await site.calls.nth("validate")
      expect(await command("cancel", "unwanted")).toMatchObject({ state: "cancelled" })
      await until(() => unwanted.interrupted)
      await site.submitMany(50)
      await site.calls.some("validate", 5)
      await victim.kill()
      const workers = await Promise.all([site.puppet("b"), site.puppet("c")])
      await expectSound(site)
      expect(workers.map((worker) => worker.log())).toEqual(["", ""])
    })
  })
})
