import { readdirSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { expect, it, onTestFinished } from "vitest"
import { makeSite } from "./support/cli.js"

const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url))

it("`npm start` processes the bundled samples, from the folder where it was typed", async () => {
  const site = await makeSite("embedded", path("../scripts/start.mjs"))
  onTestFinished(site.remove)
  site.write({ "typed/here": "" })
  const env = { INIT_CWD: site.path("typed"), DOCFLOW_HOME: site.path(".docflow") }

  expect((await site.start(["--out", "previews"], env).ended).code).toBe(0)
  const previews = readdirSync(path("../fixtures/samples")).map((name) => `${name}.png`)
  expect(readdirSync(site.path("typed/previews")).sort()).toEqual([...previews, "index.csv"].sort())
})

it("the command refuses an older Node", async () => {
  const site = await makeSite("embedded")
  onTestFinished(site.remove)
  site.write({ "older.cjs": 'Object.defineProperty(process.versions, "node", { value: "24.9.0" })' })
  const { code, stderr } = await site.start(["list"], { NODE_OPTIONS: `--require "${site.path("older.cjs")}"` }).ended
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^docflow needs Node 26 or later/)])
})
