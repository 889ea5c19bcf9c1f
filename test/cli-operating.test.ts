import { hostname, userInfo } from "node:os"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { corruptPdf, validPdf } from "../fixtures/index.mjs"
import { makeSite, type Site } from "./support/cli.js"
import { hasPostgres } from "./support/postgres.js"
import { makeReceiver } from "./support/receiver.js"

let site: Site
beforeAll(async () => {
  site = await makeSite(hasPostgres ? "postgres" : "embedded")
  site.write({ "lease.pdf": validPdf(), "broken.pdf": corruptPdf() })
  await site.run("migrate")
})
afterAll(() => site.remove())

describe("an operator's commands, in turn", () => {
  it("accepts a key once", async () => {
    const accepted = { code: 0, stdout: "document=doc_1 input_version=1 state=queued validation_job=1001\n" }
    expect(await site.run("submit", "lease.pdf", "--key", "upload-41")).toMatchObject(accepted)
    expect(await site.run("--key=upload-41", "submit", "--", "lease.pdf")).toMatchObject(accepted)
    expect(await site.run("submit", "broken.pdf", "--key", "upload-41")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("other bytes")
    })
  })

  it("serves only the named queues, and stops on SIGTERM", async () => {
    const worker = site.start(["work", "--queues", "validation=1,metadata=2"])
    await worker.printed("Serving validation=1, metadata=2. Not serving conversion, ")
    const rejected = await site.run("submit", "broken.pdf", "--wait", "--key", "broken")
    expect(rejected).toMatchObject({
      code: 3,
      stdout: expect.stringContaining("state=rejected file=broken.pdf reason=corrupt")
    })
    await expect
      .poll(async () => (await site.run("status", "upload-41")).lines.slice(0, 2), { timeout: 30_000 })
      .toEqual(["validate=succeeded preview=queued metadata=succeeded", "finalize=waiting notify=waiting"])
    worker.child.kill("SIGTERM")
    expect(await worker.ended).toMatchObject({ code: 0, stdout: "" })
    const [attempt] = (await site.run("attempts", "doc_1", "--json")).json()
    expect(attempt.worker).toContain(`${hostname()}:${worker.child.pid}#`)
  })

  it("retries what failed but not what was rejected, and records who asked", async () => {
    await site.run("work", "--until-idle", "--converter-max-output-bytes", "10")
    expect((await site.run("list", "--state=failed", "--stage=preview", "--reason=output_limit")).lines).toEqual([
      expect.stringContaining("document=doc_1 input_version=1 state=failed")
    ])
    expect(await site.run("retry", "broken")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("will not heal")
    })
    await site.run("retry", "doc_1", "--stage", "preview", "--note", " limit raised ")
    await site.run("work", "--until-idle")

    expect((await site.run("attempts", "doc_1", "--stage", "preview")).lines).toEqual([
      "attempt=1 outcome=discarded reason=output_limit",
      "attempt=2 outcome=succeeded artifact=preview/doc_1/v1/transform-v2.png"
    ])
    const { stdout } = await site.run("status", "doc_1", "--history")
    expect(stdout).toContain(`event=retried stage=preview actor=${userInfo().username} message=" limit raised "`)
    expect(stdout).toContain('notification=confirmed receipt="event log"')
    expect((await site.run("events", "--json")).json()).toMatchObject([
      { type: "document.completed", data: { document: "doc_1" } }
    ])
  })

  it("replaces and cancels", async () => {
    expect((await site.run("replace", "broken", "lease.pdf")).stdout).toContain("input_version=2 state=queued")
    expect((await site.run("cancel", "broken", "--note=--", "--json")).json()).toMatchObject([{ state: "cancelled" }])
    const [{ history }] = (await site.run("status", "broken", "--history", "--json")).json()
    expect(history.at(-1)).toMatchObject({
      event: "cancelled",
      inputVersion: 2,
      actor: userInfo().username,
      message: "--"
    })
  })

  it("holds notifications for a remembered webhook until that is forgotten", async () => {
    const receiver = await site.keep(makeReceiver())
    await site.run("submit", "lease.pdf", "--key", "held", "--webhook-url", receiver.url)
    const worker = site.start(["work", "--until-idle"])
    await worker.printed("This installation has a webhook")
    await site.run("webhook", "forget")
    expect(await worker.ended).toMatchObject({ code: 0 })
    expect([(await site.run("events")).lines.length, receiver.requests.length]).toEqual([2, 0])
  })

  it("finds a tenant's key, and names the remedy for a paused queue, a cancelled file and a wrong stage", async () => {
    const submit = () => site.run("submit", "lease.pdf", "--tenant", "north", "--json")
    const [[{ document, key }]] = await Promise.all([
      submit().then(({ json }) => json()),
      site.run("queues", "pause", "validation")
    ])
    expect((await site.run("status", key, "--tenant", "north")).stdout).toContain("docflow queues resume validation")
    await Promise.all([site.run("cancel", key, "--tenant", "north"), site.run("queues", "resume", "validation")])
    expect(await Promise.all([submit(), site.run("list", "--stage", "bogus")])).toMatchObject([
      { stderr: expect.stringContaining(`docflow replace ${document} lease.pdf`) },
      { code: 2, stderr: expect.stringMatching(/Use: validate, preview, metadata, .*finalize, notify\./) }
    ])
  })

  it("prints all of a long listing to a slow reader, and is quiet when the reader leaves", async () => {
    site.write(Object.fromEntries(Array.from({ length: 200 }, (_, index) => [`many/${index}`, "x"])))
    await site.run("submit", "many", "--tenant", "acme", "--ref", "r".repeat(1000))
    const slow = site.start(["list", "--tenant", "acme", "--json"])
    slow.child.stdout.pause()
    const gone = site.start(["list"])
    gone.child.stdout.destroy()
    expect(await gone.ended).toMatchObject({ code: 0, stderr: "" })
    expect((await site.run("list", "--limit", "3")).lines).toHaveLength(3)
    slow.child.stdout.resume()
    expect(new Set((await slow.ended).json().map(({ filename }) => filename)).size).toBe(200)
  })
})
