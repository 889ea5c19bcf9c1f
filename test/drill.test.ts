import { readdirSync, readFileSync } from "node:fs"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { bundled } from "./support/bundled.mjs"
import { makeSite, type Site } from "./support/cli.js"
import { hasPostgres } from "./support/postgres.js"
import { makeReceiver } from "./support/receiver.js"

const DOCUMENTS = 200
const application = bundled(new URL("support/outage.mjs", import.meta.url))

describe("someone on call, with only the commands", () => {
  let site: Site
  beforeAll(async () => {
    site = await makeSite(hasPostgres ? "postgres" : "embedded")
  })
  afterAll(() => site.remove())

  it("explains a converter outage and redrives its documents, each to one notification", {
    timeout: 300_000
  }, async () => {
    const receiver = await site.keep(makeReceiver())
    const work = (args: Array<string>, env = {}) =>
      site.start(args, { DOCFLOW_WEBHOOK_URL: receiver.url, DOCFLOW_LOG_LEVEL: "none", ...env }, application).ended
    site.write(
      Object.fromEntries(Array.from({ length: DOCUMENTS }, (_, index) => [`in/${index}.pdf`, `text ${index}`]))
    )
    await site.run("migrate")
    expect(await work(["process", "in"], { OUTAGE: "1" })).toMatchObject({ code: 3 })
    expect(receiver.requests).toEqual([])

    const cause = ["--reason", "converter_unavailable"]
    const [why, stats, summary, dryRun, exported, vague] = await Promise.all([
      site.run("why", "doc_7"),
      site.run("dlq", "stats"),
      site.run("summary", "--since", "1h"),
      site.run("dlq", "retry", ...cause, "--dry-run"),
      site.run("dlq", "export", "--out", "letters"),
      site.run("dlq", "retry")
    ])
    expect(why.lines.slice(0, 3)).toEqual([
      "document=doc_7 state=failed",
      expect.stringMatching(/^preview: It gave up after 2 attempts\. converter_unavailable/),
      "  Remedy: docflow retry doc_7"
    ])
    expect(stats.lines.map((line) => line.replace(/ oldest=.*/, ""))).toEqual([
      "total=200",
      "class=exhausted reason=converter_unavailable count=200",
      "workflow=document stage=preview count=200"
    ])
    expect(summary.stdout).toMatch(/^state=failed stage=preview reason=converter_unavailable count=200 /)
    expect([dryRun.stdout, exported.stdout]).toEqual(["matched=200 dry_run=true\n", "exported=200 out=letters\n"])
    const files = readdirSync(site.path("letters"))
    expect(files).toHaveLength(DOCUMENTS)
    expect(JSON.parse(readFileSync(site.path("letters", files[0]), "utf8")).errors).toHaveLength(2)
    expect(vague).toMatchObject({ code: 2, stderr: expect.stringContaining("--all") })

    const redrive = await site.run("dlq", "retry", ...cause, "--note", "converter restored")
    expect(redrive).toMatchObject({ code: 0, stdout: "matched=200 retried=200 failed=0\n" })
    expect(await work(["work", "--until-idle"])).toMatchObject({ code: 0 })

    const [completed, left, actions] = await Promise.all([
      site.run("list", "--state", "completed", "--json"),
      site.run("dlq", "list"),
      site.run("actions", "--json")
    ])
    const ids = completed.json().map(({ document }) => document)
    const bodies = receiver.requests.map(({ body }) => JSON.parse(body))
    expect(ids).toHaveLength(DOCUMENTS)
    expect(bodies.map(({ data, type }) => `${type} ${data.document}`).sort()).toEqual(
      ids.map((id) => `document.completed ${id}`).sort()
    )
    expect(left).toMatchObject({ code: 0, stdout: "" })
    expect(actions.json()).toMatchObject([
      { action: "dlq retry", actor: expect.any(String), message: "converter restored", details: { done: DOCUMENTS } }
    ])
  })
})
