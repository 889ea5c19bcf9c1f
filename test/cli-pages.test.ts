import { readdirSync, readFileSync } from "node:fs"
import sharp from "sharp"
import { afterAll, beforeAll, expect, it } from "vitest"
import { validPdf } from "../fixtures/index.mjs"
import { makeSite, type Site } from "./support/cli.js"

let site: Site
beforeAll(async () => {
  site = await makeSite()
})
afterAll(() => site.remove())

const visible = (folder: string) =>
  readdirSync(site.path(folder))
    .filter((name) => !name.startsWith("."))
    .sort()

it("process --out writes what the flags ask for, even of a file that it has seen, and withdraws what is stale", async () => {
  site.write({ "in/lease.pdf": validPdf({ pages: 12 }), "out/lease.pdf.pages/1.png": "somebody's own" })
  await site.run("process", "in", "--out", "out")
  const flags = ["--pages", "9-", "--preview-format", "JPG", "--preview-size", "200"]
  const [result] = (await site.run("process", "in", "--out", "out", "--json", ...flags)).json()

  expect(visible("out")).toEqual(["index.csv", "lease.pdf (2).pages", "lease.pdf.jpg", "lease.pdf.pages"])
  expect(visible("out/lease.pdf (2).pages")).toEqual(["09.jpg", "10.jpg", "11.jpg", "12.jpg"])
  expect(await sharp(site.path("out/lease.pdf (2).pages/12.jpg")).metadata()).toMatchObject({
    format: "jpeg",
    height: 200
  })
  const text = readFileSync(result.artifacts.find(({ name }) => name === "text").path, "utf8")
  expect(text.split("\f")).toEqual(Array.from({ length: 12 }, (_, index) => `Lease, page ${index + 1}`))
  expect((await site.run("status", result.document)).stdout).toContain("pages=succeeded(4/4) manifest=succeeded")

  site.write({ "in/lease.pdf": validPdf({ title: "Other" }) })
  const [other] = (await site.run("process", "in", "--out", "out", "--json", "--text", "false")).json()
  expect([visible("out"), other.artifacts.length]).toEqual([["index.csv", "lease.pdf.pages", "lease.pdf.png"], 2])
  expect(visible("out/lease.pdf.pages")).toEqual(["1.png"])
})

it("submit keeps its flags with the document, and says so where a key keeps it from that", async () => {
  site.write({ "a.pdf": validPdf() })
  const first = await site.run("submit", "a.pdf", "--key", "k", "--preview-size", "64", "--json")
  const again = await site.run("submit", "a.pdf", "--key", "k", "--pages", "all")
  const replaced = await site.run("replace", "k", "a.pdf", "--pages", "all", "--json")
  expect([first.stderr, again.stderr]).toEqual(["", expect.stringContaining("keeps its settings")])
  expect(replaced.json()[0].settings).toEqual({ previewSize: 64, pages: "all" })
  expect(await site.run("submit", "a.pdf", "--pages", "3-1")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--pages must be")
  })
})
