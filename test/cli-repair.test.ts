import { rmSync } from "node:fs"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { validPdf } from "../fixtures/index.mjs"
import { makeSite, type Site } from "./support/cli.js"
import { hasPostgres } from "./support/postgres.js"

describe.skipIf(!hasPostgres)("the commands for repair", () => {
  let site: Site
  beforeAll(async () => {
    site = await makeSite("postgres")
  })
  afterAll(() => site.remove())

  it("take an installation from a missing schema, through a lost preview, to sound", async () => {
    const unmigrated = await site.run("doctor")
    expect([unmigrated.code, unmigrated.lines]).toEqual([1, expect.arrayContaining(["check=schema result=error"])])
    await site.run("migrate")
    site.write({ "lease.pdf": validPdf() })
    const [{ artifacts, document }] = (await site.run("process", "lease.pdf", "--json")).json()

    const elsewhere = await site.start(["doctor", "--json"], { DOCFLOW_BLOBS: site.path("other") }).ended
    expect([elsewhere.code, ...elsewhere.json()]).toMatchObject([1, { ok: false, findings: [{ check: "blobs" }] }])

    rmSync(artifacts[0].path)
    expect(await site.run("verify")).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/stage=preview attempt=1 .* condition=missing/)
    })
    expect(await site.run("reprocess", "--dry-run")).toMatchObject({
      code: 0,
      lines: [`document=${document} preview=damaged`]
    })
    const fixed = await site.start(["doctor", "--fix", "--note", "lost", "--json"], {
      DOCFLOW_LIBREOFFICE: site.path("absent")
    }).ended
    expect(fixed.code).toBe(0)
    expect(fixed.json()[0].findings).toMatchObject([
      { check: "converter", level: "warning", remedy: expect.stringContaining("LibreOffice") },
      { check: "artifacts", level: "fixed", examples: [document] }
    ])

    await site.run("work", "--until-idle")
    expect((await site.run("verify", document)).code).toBe(0)
    const { stdout } = await site.run("status", document, "--history")
    expect(stdout).toMatch(/^rebuild=\w+ state=completed preview=succeeded$/m)
    expect(stdout).toMatch(/event=noted stage=preview reason=reprocess actor=\S+ message=lost/)
  })
})
