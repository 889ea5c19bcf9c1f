import { execFileSync } from "node:child_process"
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs"
import { join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { corruptPdf, validPdf } from "../fixtures/index.mjs"
import { makeSite, type Site } from "./support/cli.js"
import { findPostgres } from "./support/cluster.mjs"
import { hasPostgres } from "./support/postgres.js"

describe.skipIf(!hasPostgres)("the commands that delete, in turn", () => {
  let site: Site
  const succeed = async (...args: Array<string>) => {
    const result = await site.run(...args)
    expect(result.code, result.stderr).toBe(0)
    return result
  }
  const blobFiles = () =>
    readdirSync(site.path(".blobs"), { recursive: true, encoding: "utf8" })
      .filter((name) => statSync(site.path(".blobs", name)).isFile())
      .sort()
  /** Where the marker is: in a dump of the database, and in the blob folder's names and bytes. */
  const placesOf = (marker: string) => {
    const pgDump = join(findPostgres() ?? "", "pg_dump")
    const dump = execFileSync(pgDump, [site.settings.DOCFLOW_DATABASE_URL], { encoding: "utf8" })
    const inBlobs = blobFiles().some(
      (name) => name.includes(marker) || readFileSync(site.path(".blobs", name)).includes(marker)
    )
    return { database: dump.includes(marker), blobs: inBlobs }
  }
  const [EVERYWHERE, NOWHERE] = [true, false].map((found) => ({ database: found, blobs: found }))

  beforeAll(async () => {
    site = await makeSite("postgres")
    site.write({
      "zebra-1.pdf": validPdf({ title: "zebra one" }),
      "zebra-2.pdf": validPdf({ title: "zebra two" }),
      "north/okapi.pdf": validPdf({ title: "okapi" }),
      "north/okapi-broken.pdf": corruptPdf(),
      "lease.pdf": validPdf()
    })
    await succeed("migrate")
    await succeed("process", "zebra-1.pdf", "lease.pdf", "--pages", "all")
    await succeed("submit", "north", "--tenant", "north")
  })
  afterAll(() => site.remove())

  it("cleanup previews, and then removes a stray file and nothing else", async () => {
    const [{ document }] = (await succeed("list", "--state", "completed", "--json")).json()
    const [before, stray] = [blobFiles(), `pages/${document}/v1/old/1.png`]
    expect(before.filter((name) => name.startsWith("pages"))).toHaveLength(6)
    site.write({ [`.blobs/${stray}`]: "stray" })
    expect((await succeed("cleanup", "--older-than", "0s")).lines).toEqual([
      `kind=orphan_artifact target=${stray} bytes=5`,
      "total kind=orphan_artifact count=1 bytes=5",
      "Would remove 1 item, 5 bytes. Nothing was changed: add --apply."
    ])
    expect(existsSync(site.path(".blobs", stray))).toBe(true)
    await succeed("cleanup", "--older-than", "0s", "--apply")
    expect(blobFiles()).toEqual(before)
  })

  it("delete leaves no trace of a name, key or title in the database or the blobs", async () => {
    const all = (await succeed("list", "--json")).json()
    const { document } = all.find(({ filename }) => filename === "zebra-1.pdf")
    await succeed("replace", document, "zebra-2.pdf")
    await succeed("work", "--until-idle", "--webhook-events", "rejected")
    expect([placesOf("zebra"), placesOf("okapi")]).toEqual([EVERYWHERE, EVERYWHERE])

    expect((await succeed("delete", document)).lines).toEqual([`document=${document} state=erased`])
    expect([placesOf("zebra"), placesOf("okapi")]).toEqual([NOWHERE, EVERYWHERE])
    expect((await succeed("tenants", "delete", "north", "--json")).json()).toMatchObject([
      { state: "erased", documents: 2 }
    ])
    expect([placesOf("okapi"), placesOf("Lease")]).toEqual([NOWHERE, EVERYWHERE])

    expect(await site.run("tenants", "delete", "nroth")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("spelling")
    })
  })

  it("retention sets the policy that cleanup applies", async () => {
    expect((await site.run("retention", "--keep-documents", "6m")).code).toBe(2)
    expect((await succeed("retention", "--keep-documents", "0d")).lines).toEqual([
      "keep_replaced=forever keep_documents=0d"
    ])
    const [{ totals }] = (await succeed("cleanup", "--apply", "--json")).json()
    expect([totals, blobFiles()]).toMatchObject([[{ kind: "expired_document", count: 1 }], ["installation.json"]])
  })
})
