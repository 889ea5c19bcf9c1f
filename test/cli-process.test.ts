import { execFileSync } from "node:child_process"
import { mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { corruptPdf, slowPdf, validImage, validPdf } from "../fixtures/index.mjs"
import { makeSite, type Site } from "./support/cli.js"
import { makeReceiver } from "./support/receiver.js"

let site: Site
beforeAll(async () => {
  site = await makeSite()
})
afterAll(() => site.remove())

const tree = (folder: string) => readdirSync(site.path(folder), { recursive: true, encoding: "utf8" }).sort()
const rows = (out: string) => readFileSync(site.path(out, "index.csv"), "utf8").split("\n").slice(1, -1).sort()
const byFile = (results) => Object.fromEntries(results.map((result) => [result.file, result]))

describe("process", () => {
  it("mirrors a tree with its duplicates and rejections, and redoes nothing when run again", async () => {
    site.write({
      "in/lease.pdf": validPdf(),
      "in/copies/lease.pdf": validPdf(),
      "in/lease.png": await validImage(),
      "in/broken.pdf": corruptPdf(),
      "in/.hidden/secret.pdf": validPdf()
    })
    symlinkSync(site.path("in/copies"), site.path("in/linked"), "junction")
    const first = await site.run("--json", "process", "--out=in/out", "in", "in/lease.pdf")
    const results = byFile(first.json())

    expect([first.code, first.lines.length]).toEqual([3, 4])
    expect(results["in/lease.pdf"]).toMatchObject({ state: "completed", metadata: { pages: 3, title: "Lease" } })
    expect(results["in/copies/lease.pdf"].document).toBe(results["in/lease.pdf"].document)
    expect(results["in/broken.pdf"]).toMatchObject({ state: "rejected", reason: "corrupt" })
    expect(first.stderr).toMatch(/^4 files: .* holds [\d.]+ MiB\. To reclaim it[^\n]*\n$/)
    expect(tree("in/out")).toEqual(["copies", "copies/lease.pdf.png", "index.csv", "lease.pdf.png", "lease.png.png"])
    expect(readFileSync(site.path("in/out/lease.pdf.png"))).toEqual(
      readFileSync(results["in/lease.pdf"].artifacts[0].path)
    )
    expect(rows("in/out").map((row) => row.split(",", 5).toSpliced(1, 1).join())).toEqual([
      "in/broken.pdf,rejected,corrupt,",
      "in/copies/lease.pdf,completed,,copies/lease.pdf.png",
      "in/lease.pdf,completed,,lease.pdf.png",
      "in/lease.png,completed,,lease.png.png"
    ])
    expect(readFileSync(site.path(".docflow/.gitignore"), "utf8")).toBe("*\n")

    const before = [tree(".docflow/blobs"), tree("in/out"), rows("in/out")]
    expect(byFile((await site.run("process", "in", "in/out", "--out", "in/out", "--json")).json())).toEqual(results)
    expect([tree(".docflow/blobs"), tree("in/out"), rows("in/out")]).toEqual(before)
  })

  it.skipIf(process.platform !== "linux")(
    "reports each file that it cannot take, and keeps odd text inert",
    async () => {
      const name = "=cmd\u001b[2J\nstate=failed.pdf"
      site.write({
        [`odd/${name}`]: validPdf({ title: "@SUM(1)\u001b]0;x\u0007" }),
        "odd/big.pdf": Buffer.alloc(100_001)
      })
      symlinkSync("nowhere", site.path("odd/dangling"))
      execFileSync("mkfifo", [site.path("odd/pipe")])
      writeFileSync(Buffer.concat([Buffer.from(site.path("odd/caf")), Buffer.of(0xe9)]), "")
      const { code, lines, stderr, stdout } = await site.run(
        "process",
        "odd",
        "gone",
        "--out",
        "odd-out",
        "--max-input-bytes",
        "100000"
      )

      expect(code).toBe(3)
      expect(lines).toEqual([expect.stringContaining('state=completed file="odd/=cmd\\u001b[2J\\nstate=failed.pdf"')])
      expect(stderr.split("\n").slice(0, 5).sort()).toEqual([
        "docflow: Cannot take gone: no such file or directory.",
        expect.stringContaining("odd/big.pdf: The input is over the limit of 100000 bytes"),
        expect.stringContaining("odd/caf\ufffd: its name is not UTF-8"),
        "docflow: Cannot take odd/dangling: no such file or directory.",
        "docflow: Cannot take odd/pipe: it is not a regular file."
      ])
      const index = rows("odd-out")
      expect(index).toHaveLength(6)
      expect(index.join()).toMatch(/,'=cmd.*,'@SUM/)
      expect(stdout + stderr + index.join()).not.toMatch(/[^\P{Cc}\n]/u)
    }
  )

  it("keeps earlier runs' rows and previews, others' files, and within its folder", async () => {
    site.write({ "a/x.pdf": validPdf({ pages: 1 }), "b/x.pdf": await validImage(), "b/sub/y.pdf": validPdf() })
    site.write({ "b/mine": validPdf(), "shared/mine.png": "mine" })
    mkdirSync(site.path("elsewhere"))
    symlinkSync(site.path("elsewhere"), site.path("shared/sub"), "junction")
    expect(await site.run("process", "a", "--out", "shared")).toMatchObject({ code: 0 })
    expect(await site.run("process", "b", "--out", "shared")).toMatchObject({ code: 0 })

    const previews = () => rows("shared").map((row) => row.split(",")[4])
    expect(previews()).toEqual(["x.pdf.png", "mine (2).png", "sub (2)/y.pdf.png", "x.pdf (2).png"])
    expect([tree("elsewhere"), readFileSync(site.path("shared/mine.png"), "utf8")]).toEqual([[], "mine"])

    site.write({ "a/x.pdf": corruptPdf() })
    await site.run("process", "a", "--out", "shared")
    expect(previews()).toEqual(["", "mine (2).png", "sub (2)/y.pdf.png", "x.pdf (2).png"])
    expect(tree("shared")).not.toContain("x.pdf.png")
  })

  it("mirrors neither a damaged preview nor another file's, and sweeps a killed run's draft", async () => {
    const first = site.start(["submit", "--help"])
    const draft = `.docflow-draft-${first.child.pid}-${crypto.randomUUID()}`
    site.write({ "bill.pdf": validPdf({ title: "Bill" }), "photo.png": await validImage(), [`bills/${draft}`]: "" })
    await first.ended
    const again = () => site.run("process", "bill.pdf", "--out", "bills", "--json")
    const [bill] = (await again()).json()
    const good = readFileSync(site.path(bill.out))
    expect(tree("bills")).toEqual(["bill.pdf.png", "index.csv"])

    rmSync(bill.artifacts[0].path)
    writeFileSync(bill.artifacts[0].path, "damaged")
    expect(await again()).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(`has changed.*docflow replace ${bill.document} bill.pdf`)
    })
    expect([readFileSync(site.path(bill.out)), rows("bills")[0].split(",")[4]]).toEqual([good, "bill.pdf.png"])

    await site.run("replace", bill.document, "photo.png")
    expect((await again()).json()).toMatchObject([{ key: `${bill.key}#2`, metadata: { title: "Bill" } }])
    expect(readFileSync(site.path(bill.out))).toEqual(good)
  })

  it("refuses an input that is also its output", async () => {
    site.write({ "papers/a.pdf": validPdf(), "photos/b.jpg": "x" })
    expect(await site.run("process", "papers", "photos", "--out", "photos")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("photos is both an input and --out")
    })
  })

  it("retries only the stage that failed, and needs no reader for its output", async () => {
    site.write({ "1": validPdf({ title: "Retried" }) })
    const failed = await site.run("process", "--json", "1", "--converter-max-output-bytes=10")
    expect([failed.code, failed.json()]).toMatchObject([3, [{ state: "failed", reason: "output_limit" }]])

    const again = site.start(["process", "1"])
    again.child.stdout.destroy()
    expect(await again.ended).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^1 file: 1 completed\.[^\n]*\n$/)
    })
    const [{ stages }] = (await site.run("status", failed.json()[0].document, "--json")).json()
    expect(stages).toMatchObject({ validate: { attempts: 1 }, preview: { attempts: 2 }, metadata: { attempts: 1 } })
  })

  it("hands its jobs back and writes the index when it is interrupted", async () => {
    site.write({ "long/quick.pdf": validPdf({ title: "Quick" }), "long/slow.pdf": slowPdf() })
    const running = site.start([
      "process",
      "long",
      "--out",
      "long-out",
      "--worker-grace-seconds=0",
      "--converter-processes=2"
    ])
    await running.printed("quick.pdf")
    running.child.kill("SIGINT")
    expect(await running.ended).toMatchObject({ code: 3, stderr: expect.stringContaining("Run the same command") })
    expect(rows("long-out")).toEqual([expect.stringMatching(/^long\/quick.pdf,doc_\d+,completed/)])

    const [slow] = (await site.run("list", "--state", "running", "--json")).json()
    expect(Object.values(slow.stages)).not.toContainEqual(expect.objectContaining({ state: "running" }))
    await site.run("cancel", slow.document)
  })

  it("sends a rejection's event before it exits", async () => {
    const receiver = await site.keep(makeReceiver([{ status: 503 }]))
    site.write({ "refused.pdf": corruptPdf() })
    const env = { DOCFLOW_WEBHOOK_URL: receiver.url, DOCFLOW_WEBHOOK_EVENTS: "rejected" }
    expect(await site.start(["process", "refused.pdf"], env).ended).toMatchObject({ code: 3 })
    expect(receiver.requests.map(({ body }) => JSON.parse(body).type)).toEqual([
      "document.rejected",
      "document.rejected"
    ])
  })

  it("leaves an event that it cannot send, and says why", async () => {
    site.write({ "unsent.pdf": corruptPdf() })
    const receiver = await site.keep(makeReceiver())
    const webhook = { DOCFLOW_WEBHOOK_URL: receiver.url, DOCFLOW_WEBHOOK_EVENTS: "rejected" }
    await site.start(["submit", "unsent.pdf"], webhook).ended
    expect(await site.run("process", "unsent.pdf")).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/Left pending.*1 event\. .*DOCFLOW_WEBHOOK_URL/)
    })
    await site.run("queues", "pause", "notification")
    const [work, demo] = await Promise.all([site.start(["work", "--until-idle"], webhook).ended, site.run("demo")])
    expect(work).toMatchObject({ code: 0, stderr: expect.stringMatching(/Left pending.*queues resume notification/) })
    expect(demo).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("queues resume notification") })
  })
})
