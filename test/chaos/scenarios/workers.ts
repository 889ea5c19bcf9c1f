import { readFileSync } from "node:fs"
import { describe, expect } from "vitest"
import { validPdf } from "../../../fixtures/pdfs.mjs"
import { errandOf } from "../support/errand.mjs"
import { LEASE_MS, run } from "../support/site.mjs"
import { canBreakPostgres, expectSound, open, scenario } from "../support/suite.js"
import { sleep, until } from "../support/waiting.mjs"

const authorOfPreview = ({ artifacts }) => readFileSync(artifacts.find(({ stage }) => stage === "preview").path, "utf8")
const startsAfresh = (worker) => until(() => worker.log().includes("starting afresh"))

describe.skipIf(!canBreakPostgres).concurrent("a worker", () => {
  scenario("that lives runs a job of ten lease periods once", async (scope) => {
    const site = await open(scope)
    const release = site.calls.hold("preview")
    await Promise.all([site.puppet("a", { lease: LEASE_MS }), site.puppet("b", { lease: LEASE_MS })])
    await site.submit("long")
    await site.calls.nth("preview")
    await sleep(10 * LEASE_MS)
    release()

    await expectSound(site)
    expect(site.calls.all("preview")).toHaveLength(1)
    expect(await site.attempts("long", "preview")).toMatchObject([{ outcome: "succeeded" }])
  })

  scenario(
    "killed under the default settings is replaced within a lease and a heartbeat",
    async (scope, { annotate }) => {
      const site = await open(scope)
      site.calls.hold("notify")
      const workers = [site.cli(["work"]), site.cli(["work"])]
      await until(() => workers.every((worker) => worker.log().includes("Serving")))
      const { run: id } = await site.submit("lease.pdf", { content: validPdf() })
      await site.calls.nth("notify")
      const { jobs } = await run(site.engine.get(id))
      await workers.find(({ pid }) => jobs[0].worker.includes(`:${pid}#`)).kill()
      const killedAt = await run(site.reader.now)
      ;(await site.calls.nth("notify", 2)).answer()

      await expectSound(site)
      const attempts = await site.attempts("lease.pdf", "notify")
      expect(attempts.map(({ outcome }) => outcome)).toEqual(["worker_lost", "succeeded"])
      const waitedMs = Date.parse(attempts[1].startedAt) - killedAt
      await annotate(`taken over after ${waitedMs} ms`)
      // The lease is 10 s and a heartbeat 2 s. The rest is for a busy machine.
      expect(waitedMs).toBeGreaterThan(5000)
      expect(waitedMs).toBeLessThan(12_000 + 5000)
    }
  )

  for (const moment of ["while its successor runs", "after its successor has finished"]) {
    scenario(`that wakes ${moment} changes nothing`, async (scope) => {
      const site = await open(scope)
      const release = site.calls.hold("preview")
      const sleeper = await site.puppet("a", { lease: LEASE_MS })
      const endings = { succeeds: {}, rejects: { fail: "corrupt" }, fails: { fail: "converter_crashed" } }
      const names = Object.keys(endings)
      for (const name of names) await site.submit(name)
      for (const name of names) await site.reaches(name, "succeeded", "metadata")
      const stale = await site.calls.some("preview", 3)
      sleeper.freeze()
      // The answers wait in the pipe, so that its attempts end the moment it wakes.
      for (const call of stale) call.answer(endings[call.name])
      await site.puppet("b")
      await site.calls.some({ stage: "preview", worker: "b" }, 3)
      if (moment.startsWith("after")) {
        release()
        await site.idle()
      }

      const snapshot = () =>
        Promise.all(names.map(async (name) => [await site.status(name), await site.attempts(name)]))
      const before = await snapshot()
      sleeper.thaw()
      await startsAfresh(sleeper)
      expect(await snapshot()).toEqual(before)

      release()
      await expectSound(site)
      for (const name of names) {
        expect(await site.outcomes(name, "preview")).toEqual(["a worker_lost", "b succeeded"])
        // The first whole artifact wins, and a sleeper may publish one before it learns of its loss.
        if (moment.startsWith("after")) expect(authorOfPreview(await site.status(name))).toBe("b")
      }
    })
  }

  scenario("that wakes after its job was taken over and snoozed changes nothing", async (scope) => {
    const site = await open(scope)
    site.calls.hold("notify")
    const sleeper = await site.puppet("a", { lease: LEASE_MS })
    await site.submit("slow")
    const stale = await site.calls.nth("notify")
    sleeper.freeze()
    stale.answer()
    await site.puppet("b")
    ;(await site.calls.nth("notify", 2)).answer({ status: 429, headers: { "retry-after": "1" } })
    const current = await site.calls.nth("notify", 3)

    sleeper.thaw()
    await startsAfresh(sleeper)
    expect((await site.status("slow")).stages.notify).toMatchObject({ state: "running", attempts: 3 })
    current.answer()
    await expectSound(site)
    expect(await site.outcomes("slow", "notify")).toEqual(["a worker_lost", "b snoozed", "b succeeded"])
  })

  scenario("stopped during a job that outlasts its grace hands it back at once, for free", async (scope) => {
    const site = await open(scope, { retry: { notify: { maxAttempts: 1 } } })
    site.calls.hold("notify")
    // With this lease, no rescue could end the wait.
    const leaving = site.work({ WORKER_LEASE_SECONDS: 3600, WORKER_GRACE_SECONDS: 0.5 })
    await site.submit("lease.pdf", { content: validPdf() })
    await site.calls.nth("notify")
    expect(await leaving.stop()).toMatchObject({ code: 0 })
    site.work()
    ;(await site.calls.nth("notify", 2)).answer()

    await expectSound(site)
    expect(await site.attempts("lease.pdf", "notify")).toMatchObject([
      { outcome: "interrupted", reason: "worker_shutdown", retryInMs: 0 },
      { outcome: "succeeded" }
    ])
  })

  /** Starts workers one after another, as a supervisor does, until the last has nothing left to do. */
  const supervise = async (site, options) => {
    let [deaths, done] = [0, false]
    const idle = site.idle().finally(() => (done = true))
    while (!done) {
      const worker = site.spawnPuppet(`worker-${deaths}`, { lease: LEASE_MS, ...options })
      if (await Promise.race([worker.ended, idle.then(() => false)])) deaths++
    }
    return deaths
  }

  scenario("killed by a job is restarted until that job alone is a dead letter, announced once", async (scope) => {
    const site = await open(scope, { events: ["failed"], retry: { validate: { maxAttempts: 1 } } })
    const bystanders = await site.submitMany(3)
    await site.submit("poison", { ends: "failed" })
    // The first two workers die with all four jobs in hand.
    site.calls.on("validate", (call) => {
      const together = site.calls.all({ stage: "validate", worker: call.worker })
      if (!/-[01]$/.test(call.worker)) call.answer({ die: call.name === "poison" })
      else if (together.length === 4) together.find(({ name }) => name === "poison").answer({ die: true })
    })

    expect(await supervise(site)).toBe(3)
    await expectSound(site)
    const outcomes = async (name) => (await site.attempts(name, "validate")).map(({ outcome }) => outcome)
    expect(await outcomes("poison")).toEqual(["worker_lost", "worker_lost", "exhausted"])
    for (const name of bystanders) expect(await outcomes(name)).toEqual(["worker_lost", "worker_lost", "succeeded"])
    const { documents } = await run(site.docflow.list({ state: "failed" }))
    expect(documents).toMatchObject([{ key: "poison", reason: "worker_lost" }])
    expect((await run(site.docflow.history("poison"))).filter(({ event }) => event === "failed")).toHaveLength(1)
    expect(site.calls.all({ stage: "notify", name: "poison" })).toMatchObject([{ type: "document.failed" }])
  })

  scenario("that dies in a job's last attempt still has the failure hook run, once", async (scope) => {
    const site = await open(scope)
    const { run: id } = await run(site.engine.start(errandOf(), "poison"))
    site.calls.on("join", (call) => call.answer({ die: true }))

    expect(await supervise(site, { errands: true })).toBe(3)
    expect(await run(site.reader.runs({ states: ["failed"] }))).toMatchObject([{ run: { id, reason: "worker_lost" } }])
    const lastWords = site.calls.all("onFailure").filter(({ detail }) => detail.final)
    expect(lastWords).toMatchObject([{ name: "poison", detail: { attempt: 3 } }])
  })
})
