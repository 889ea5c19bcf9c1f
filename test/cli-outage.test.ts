import { afterAll, beforeAll, expect, it } from "vitest"
import { bundled } from "./support/bundled.mjs"
import { makeSite, type Site } from "./support/cli.js"
import { hasPostgres } from "./support/postgres.js"

let site: Site
beforeAll(async () => {
  site = await makeSite(
    hasPostgres ? "postgres" : "embedded",
    bundled(new URL("support/blinking.mjs", import.meta.url))
  )
  await site.run("migrate")
})
afterAll(() => site.remove())

it("a worker that has said it is serving outlasts a failure of each read that it starts with", async () => {
  const { id } = (await site.run("jobs", "start", "tick", "null", "--json")).json()[0]
  const worker = site.start(["work"])
  await worker.printed("keep trying: no answer to queues")
  await worker.printed("keep trying: no answer to plan")
  const finisher = await site.run("work", "--until-idle")
  expect(finisher, finisher.stderr).toMatchObject({ code: 0, stderr: expect.stringContaining("no answer to") })
  expect((await site.run("jobs", "show", id, "--json")).json()).toMatchObject([{ state: "completed" }])
  worker.child.kill("SIGTERM")
  expect((await worker.ended).code).toBe(0)
})
