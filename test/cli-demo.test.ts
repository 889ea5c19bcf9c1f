import { fork } from "node:child_process"
import { once } from "node:events"
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest"
import { makeSite, type Site } from "./support/cli.js"
import { hasPostgres } from "./support/postgres.js"
import { makeReceiver } from "./support/receiver.js"

const TRANSCRIPT = `submitted document=demo-doc validate_job=1001
validate attempt=1 outcome=succeeded
preview attempt=1 outcome=retry reason=converter_unavailable
preview attempt=2 fault=injected_after_artifact worker_killed=true
processor restarted durable_job_recovered=true
preview attempt=3 outcome=succeeded artifact_reused=true
metadata attempt=1 outcome=succeeded
finalize outcome=succeeded notify attempt=1 outcome=succeeded
artifacts preview=1 metadata=1 notifications=1 duplicate_effects=0
DEMO PASS
`

describe("the demo on the embedded database", () => {
  let site: Site
  beforeAll(async () => {
    site = await makeSite()
  })
  afterAll(() => site.remove())

  it("prints its transcript, and leaves a history", async () => {
    expect(await site.run("demo")).toMatchObject({ code: 0, stdout: TRANSCRIPT })
    const { stdout } = await site.run("status", "demo-doc", "--history")
    expect(stdout).toContain("stage=preview attempt=2 outcome=worker_lost")
  })

  it("fails when the record differs", async () => {
    const demo = site.start(["demo"])
    await demo.printed("submitted")
    demo.child.kill("SIGSTOP")
    await site.run("cancel", "demo-doc")
    demo.child.kill("SIGCONT")
    const { code, lines } = await demo.ended
    expect([code, lines.at(-1)]).toEqual([1, "DEMO FAIL"])
  })

  it("runs again after it was killed, and leaves other documents and the webhook settings alone", async () => {
    site.write({ "mine.pdf": "mine" })
    await site.run("submit", "mine.pdf", "--key", "mine")
    const aborted = site.start(["demo"])
    await aborted.printed("submitted")
    aborted.child.kill("SIGKILL")
    await aborted.ended

    const receiver = await site.keep(makeReceiver())
    const { stdout } = await site.start(["demo"], { DOCFLOW_WEBHOOK_URL: receiver.url }).ended
    expect(stdout.replace(/job=\d+/, "job=1001")).toBe(TRANSCRIPT)
    expect(receiver.requests).toEqual([])
    expect((await site.run("status", "mine", "--json")).json()).toMatchObject([{ state: "queued" }])
    // With a webhook remembered, this would warn and wait.
    expect(await site.run("work", "--until-idle")).toMatchObject({
      code: 0,
      stderr: expect.not.stringContaining("webhook")
    })
  })

  it("leaves no worker behind when it dies while one is still loading", async () => {
    const { url } = await site.keep(makeReceiver())
    const worker = fork(new URL("../dist/bin/demo-worker.js", import.meta.url), { execArgv: [] })
    onTestFinished(() => void worker.kill("SIGKILL"))
    const webhook = { url, secret: `whsec_${btoa("a secret of the right length")}` }
    worker.send(JSON.stringify({ home: site.path(".docflow"), webhook, doomed: false }), () => worker.disconnect())
    expect(await once(worker, "exit")).toEqual([1, null])
  })

  it("does not touch a user's document that has its key", async () => {
    const [mine] = (await site.run("replace", "demo-doc", "mine.pdf", "--json")).json()
    expect(await site.run("demo")).toMatchObject({
      code: 1,
      stdout: "",
      stderr: expect.stringContaining("not the demo's")
    })
    expect((await site.run("status", "demo-doc", "--json")).json()).toMatchObject([{ run: mine.run, state: "queued" }])
  })
})

it.skipIf(!hasPostgres)("prints the demo's transcript on Postgres, once that is migrated", async () => {
  const site = await makeSite("postgres")
  onTestFinished(site.remove)
  expect(await site.run("demo")).toMatchObject({ code: 1, stderr: expect.stringContaining("docflow migrate") })
  expect((await site.start(["migrate", "--json"], { DOCFLOW_BLOBS: "" }).ended).json()[0].applied).toBeGreaterThan(0)
  expect(await site.run("demo")).toMatchObject({ code: 0, stdout: TRANSCRIPT })
})
