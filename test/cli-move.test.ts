import { existsSync } from "node:fs"
import { expect, it, onTestFinished } from "vitest"
import { validPdf } from "../fixtures/index.mjs"
import { makeSite } from "./support/cli.js"
import { hasPostgres, scratchDatabase } from "./support/postgres.js"

it.skipIf(!hasPostgres)("move takes the documents to a server, which only their own blobs suit", async () => {
  const site = await makeSite()
  onTestFinished(site.remove)
  const url = await site.keep(scratchDatabase)
  const refused = (text: string) => ({ code: 1, stderr: expect.stringContaining(text) })
  expect(await site.run("move", "--database-url", url)).toMatchObject(refused("There is no embedded database"))
  expect(existsSync(site.path(".docflow"))).toBe(false)

  site.write({ "lease.pdf": validPdf() })
  await site.run("submit", "lease.pdf")
  const [{ blobs }] = (await site.run("move", "--database-url", url, "--json")).json()
  const stale = await site.run("list")
  expect(stale).toMatchObject(refused(`has moved to ${new URL(url).hostname}`))
  expect(stale.stderr).not.toContain("@")

  expect(await site.run("list", "--database-url", url, "--blobs", "other")).toMatchObject(refused(blobs))
  const finished = await site.run("process", "lease.pdf", "--database-url", url, "--blobs", blobs, "--json")
  expect(finished.json()).toMatchObject([{ document: "doc_1", state: "completed" }])
})
