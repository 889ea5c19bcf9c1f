import { existsSync, readFileSync } from "node:fs"
import { Effect } from "effect"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { validPdf } from "../fixtures/index.mjs"
import { bundled } from "./support/bundled.mjs"
import { makeSite, program, type Site } from "./support/cli.js"
import { hasPostgres } from "./support/postgres.js"
import { until } from "./support/time.js"

const application = bundled(new URL("support/application.mjs", import.meta.url))

let site: Site
beforeAll(async () => {
  site = await makeSite(hasPostgres ? "postgres" : "embedded", application)
  await stock("migrate")
})
afterAll(() => site.remove())

/** The stock program, which has none of the application's code, and is given no blobs. */
const stock = (...args: Array<string>) => site.start(args, { DOCFLOW_BLOBS: "" }, program).ended
const json = async (...args: Array<string>) => (await stock(...args, "--json")).json()
const awaitJson = (args: Array<string>, accept) =>
  Effect.runPromise(
    until(
      Effect.promise(() => json(...args)),
      accept
    )
  )
const start = async (...args: Array<string>) => (await site.run("jobs", "start", ...args, "--json")).json()[0]
const linesOf = (name: string) => readFileSync(site.path(name), "utf8").trimEnd().split("\n")

describe("an application's own program, and the stock one beside it", () => {
  it("steers a queue before any worker has run", async () => {
    const flags = ["--concurrency", "3", "--rate", "100/5m", "--tenant-rate", "2/s", "--fair", "on"]
    expect((await stock("queues", "limit", "conversion", ...flags)).lines).toEqual([
      "queue=conversion paused=false due=0 scheduled=0 running=0 concurrency=3 rate=100/5m tenant_rate=2/1s fair=true"
    ])
    const cleared = ["--concurrency=none", "--tenant-rate=none", "--fair=off"]
    expect((await stock("queues", "limit", "conversion", ...cleared)).stdout).toMatch(/running=0 rate=100\/5m\n$/)
    expect(await stock("queues", "pause", "convert")).toMatchObject({
      code: 1,
      stderr: 'docflow: There is no queue "convert". Use: conversion, metadata, notification, pages, validation.\n'
    })
  })

  it("refuses wrong usage, with the cause", async () => {
    const refusals = [
      [stock("queues", "scale", "metadata", "0"), "To stop a queue, pause it."],
      [stock("queues", "limit", "metadata"), "Give at least one limit."],
      [stock("queues", "limit", "metadata", "--rate", "10"), "--rate must be a count per a time"],
      [site.run("jobs", "start", "post", "{}"), 'no job "post". Use: mail, block, scan.'],
      [site.run("jobs", "start", "mail", '{"to":1}'), "The input of mail is not valid at to: Expected string"]
    ] as const
    for (const [result, cause] of refusals) {
      expect(await result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(cause) })
    }
  })

  it("works until its jobs, and the documents that they submit, are done", async () => {
    const sent = await start("mail", '{"to":"sales"}', "--priority=-2", "--tenant", "acme")
    const later = await start("mail", '{"to":"later"}', "--delay", "1h")
    await start("scan", '"lease.pdf"')
    expect(await site.run("work", "--until-idle")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("mail=10")
    })
    expect(linesOf("mail.txt").sort()).toEqual(["auditor of doc_1", "sales"])
    expect(linesOf("notified.txt")).toHaveLength(1)
    expect((await json("jobs")).filter(({ name }) => !name.startsWith("docflow."))).toMatchObject([
      { name: "scan", state: "completed" },
      { id: later.id, state: "scheduled" },
      { id: sent.id, state: "completed", priority: -2, tenant: "acme" }
    ])
    const shown = await stock("jobs", "show", sent.id, "--history")
    expect(shown.stdout).toContain('stage=run state=succeeded attempts=1\ninput={"to":"sales"}\noutput="sent"\n')
    expect(shown.lines.at(-1)).toMatch(/event=completed$/)
  })

  it("runs a custom stage under process too", async () => {
    site.write({ "deed.pdf": validPdf() })
    expect(await site.run("process", "deed.pdf")).toMatchObject({ code: 0 })
    expect(linesOf("mail.txt").at(-1)).toBe("auditor of doc_2")
  })

  it("retries and cancels a failed job without its code", async () => {
    const { id } = await start("mail", '{"to":"nobody"}')
    await site.run("work", "--until-idle")
    expect(await json("jobs", "--state", "failed")).toMatchObject([{ id, reason: "no_address" }])
    expect(await json("jobs", "retry", id)).toMatchObject([{ state: "queued" }])
    expect(await json("jobs", "cancel", id)).toMatchObject([{ state: "cancelled" }])
    expect(await stock("jobs", "retry", id)).toMatchObject({
      code: 1,
      stderr: `docflow: Cannot retry ${id}: it is cancelled (cancelled_by_operator).\n`
    })
  })

  it("pauses, scales and resumes a running worker, and the next one too", async () => {
    const slow = (accept) => awaitJson(["queues"], (all) => accept(all.find(({ queue }) => queue === "slow")))
    const first = site.start(["work", "--worker-grace-seconds", "0"])
    await Promise.all([1, 2, 3].map(() => start("block", "null")))
    await slow(({ due, running }) => running === 1 && due === 2)
    await stock("queues", "scale", "slow", "2")
    await slow(({ running }) => running === 2)
    await stock("queues", "pause", "slow")
    first.child.kill("SIGTERM")
    await first.ended

    const second = site.start(["work"])
    await second.printed("The queue slow is paused. Remedy: shop queues resume slow")
    // Once this is done, the worker has had its chance at the paused queue.
    const { id } = await start("mail", '{"to":"witness"}')
    await awaitJson(["jobs", "show", id], ([{ state }]) => state === "completed")
    expect(await json("queues")).toContainEqual(expect.objectContaining({ queue: "slow", due: 3, running: 0 }))
    await stock("queues", "resume", "slow")
    await slow(({ due, running }) => running === 2 && due === 1)
    await stock("queues", "pause", "slow")
    site.write({ release: "" })
    await slow(({ due, running }) => running === 0 && due === 1)
    await stock("queues", "resume", "slow")
    await slow(({ due, running }) => running + due === 0)
    second.child.kill("SIGTERM")
    await second.ended
  })

  it("runs a schedule, and lets the stock program steer it", async () => {
    const everySecond = { DIGEST: "* * * * * *" }
    const digests = () => linesOf("mail.txt").filter((to) => to === "all").length
    const worker = site.start(["work"], everySecond)
    await awaitJson(["jobs", "--tag", "cron:digest", "--state", "completed"], (jobs) => jobs.length > 0)
    worker.child.kill("SIGTERM")
    await worker.ended
    await awaitJson(["cron"], ([{ nextSlot }]) => Date.parse(nextSlot) <= Date.now())
    const started = (await json("jobs", "--tag", "cron:digest")).length
    await site.start(["work", "--until-idle"], everySecond).ended
    expect(digests()).toBeGreaterThan(started)

    const before = digests()
    expect((await stock("cron", "pause", "digest")).stdout).toMatch(/^schedule=digest state=paused job=mail /)
    expect(await json("cron", "run", "digest")).toMatchObject([{ name: "mail", state: "queued", created: true }])
    await site.start(["work", "--until-idle"], everySecond).ended
    expect(digests()).toBe(before + 1)
    expect(await json("cron", "resume", "digest")).toMatchObject([{ state: "active", timeZone: "UTC" }])
    await stock("cron", "remove", "digest")
    expect(await stock("cron")).toMatchObject({ code: 0, stdout: expect.not.stringContaining("digest") })
  })

  it("takes its options unless a setting overrides them, and reports a Layer that fails", async () => {
    site.write({ "big.pdf": "x".repeat(100_001) })
    expect(await site.run("submit", "big.pdf")).toMatchObject({ code: 1 })
    const down = { MAIL_DOWN: "1" }
    expect(await site.start(["submit", "big.pdf", "--max-input-bytes=200000"], down).ended).toMatchObject({ code: 0 })
    expect(await site.start(["work"], down).ended).toMatchObject({
      code: 1,
      stderr: "shop: The application's services did not start. Error: no mail server\n"
    })
  })
})

it("creates no installation to list nothing, and names subcommands in its help", async () => {
  const empty = await makeSite()
  const results = await Promise.all(["queues", "jobs", "cron"].map((name) => empty.run(name)))
  const [overview, help] = [await empty.run("--help"), await empty.run("queues", "--help")]
  const created = existsSync(empty.path(".docflow"))
  await empty.remove()
  expect(results).toMatchObject(
    Array(3).fill({ code: 0, stdout: "", stderr: expect.stringContaining("no installation") })
  )
  expect(created).toBe(false)
  expect(overview.stdout).toMatch(/ queues +List queues.*; also pause, resume, scale, limit\n/)
  expect(help.stdout).toMatch(/queues scale +Set how many/)
})
