import { rmSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { describe, expect } from "vitest"
import { answers, startServer } from "../support/database.mjs"
import { mountDisk } from "../support/disk.mjs"
import { progress, startLoad } from "../support/load.mjs"
import { openSite, run } from "../support/site.mjs"
import { canBreakPostgres, expectSound, open, scenario } from "../support/suite.js"
import { until } from "../support/waiting.mjs"

const NO_MOUNT = "This machine has no user namespaces, in which to mount a tmpfs."

describe.skipIf(!canBreakPostgres).concurrent("a full disk", () => {
  scenario(
    "under the blobs refuses new documents, rejects none, and leaves no part of a file",
    async (scope, { skip }) => {
      const disk = (await mountDisk(scope, 2)) ?? skip(NO_MOUNT)
      const retry = { preview: { maxAttempts: 1 }, metadata: { maxAttempts: 1000, backoff: "constant" } }
      const site = await open(scope, { blobs: join(disk.folder, "blobs"), retry })
      await site.submit("accepted")
      await disk.fill()
      await expect(site.submit("refused")).rejects.toMatchObject({ _tag: "BlobError", reason: "disk_full" })

      await site.puppet("a")
      expect(await site.reaches("accepted", "failed")).toMatchObject({ reason: "disk_full", artifacts: [] })
      expect((await site.reaches("accepted", "retrying", "metadata")).stages.metadata.reason).toBe("disk_full")

      await disk.free()
      await site.reaches("accepted", "succeeded", "metadata")
      await run(site.docflow.retry("accepted"))
      await site.submit("refused")
      await expectSound(site)
    }
  )

  scenario("under Postgres, first for its tables and then for its log, loses nothing", async (scope, { skip }) => {
    const server = await startServer(scope)
    const disk = (await mountDisk(scope, 128, server.owner)) ?? skip(NO_MOUNT)
    await server.stop()
    await disk.copyIn(server.data)
    rmSync(server.data, { recursive: true })
    symlinkSync(join(disk.folder, "data"), server.data)
    await server.start()
    scope.defer(() => server.destroy())
    const site = await openSite(scope, await server.newDatabase())
    const worker = await site.puppet("a")
    const stopLoad = startLoad(scope, site)
    await progress(site)

    await disk.fill()
    await until(() => worker.log().includes("cannot use the database") && server.log().includes(" 53100 ERROR:"))
    // With no room for another file of the log, the server panics.
    await until(async () => {
      await site.database.query("select txid_current(), pg_switch_wal()").catch(() => {})
      return server.log().includes("PANIC")
    })
    await server.stop("immediate").catch(() => {})
    await disk.free()
    await until(() =>
      server.start().then(
        () => answers(server.url),
        () => false
      )
    )
    await progress(site)
    await stopLoad()
    await expectSound(site)
  })
})
