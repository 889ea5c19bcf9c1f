import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect } from "vitest"
import { validPdf } from "../../../fixtures/pdfs.mjs"
import { progress, startLoad } from "../support/load.mjs"
import { processesIn, signal } from "../support/processes.mjs"
import { digestOf, openSite } from "../support/site.mjs"
import { expectSound, hasSignals, scenario } from "../support/suite.js"
import { range, until } from "../support/waiting.mjs"

const killDatabase = async ({ folder }) => {
  const owners = async () => (await processesIn(folder)).filter(({ command }) => command.includes("embedded-owner"))
  for (const { pid } of await until(owners, ({ length }) => length > 0)) signal(pid, "SIGKILL")
}

describe.skipIf(!hasSignals).concurrent("the embedded database", () => {
  scenario("is started again by its clients each time it is killed, and loses nothing", async (scope) => {
    const site = await openSite(scope)
    const workers = await Promise.all([site.puppet("a"), site.puppet("b")])
    const stopLoad = startLoad(scope, site)
    for (const _ of range(2)) {
      await progress(site)
      await killDatabase(site)
    }
    await progress(site)
    await stopLoad()
    await site.idle()
    expect(workers.map((worker) => worker.isAlive())).toEqual([true, true])
    await expectSound(site)
  })

  scenario("lets a command that is killed, alone or with it, resume where it was", async (scope) => {
    const site = await openSite(scope)
    const inbox = join(site.folder, "inbox")
    mkdirSync(inbox)
    const contents = range(24).map((index) => validPdf({ title: `Lease ${index}` }))
    contents.forEach((content, index) => writeFileSync(join(inbox, `${index}.pdf`), content))
    const start = () => site.cli(["process", inbox, "--json"], { WORKER_LEASE_SECONDS: 3 })

    for (const withDatabase of [false, true]) {
      // An unanswered notification keeps the command from finishing first.
      const release = site.calls.hold("notify")
      const command = start()
      await progress(site, 3)
      await Promise.all([command.kill(), withDatabase && killDatabase(site)])
      release()
    }
    const { code, stderr, stdout } = await start().ended
    expect(code, stderr).toBe(0)
    for (const { document, filename, key } of stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line))) {
      site.accepted.set(key, {
        id: document,
        digest: digestOf(contents[Number.parseInt(filename, 10)]),
        ends: "completed"
      })
    }
    expect(site.accepted.size).toBe(contents.length)
    await expectSound(site)
  })
})
