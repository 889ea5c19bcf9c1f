import { existsSync } from "node:fs"
import { describe, expect } from "vitest"
import { validPdf } from "../../../fixtures/pdfs.mjs"
import { isRunning } from "../../support/processes.js"
import { signal } from "../support/processes.mjs"
import { run } from "../support/site.mjs"
import { canBreakPostgres, expectSound, open, scenario } from "../support/suite.js"
import { sleep, until } from "../support/waiting.mjs"

/** A worker whose real converters are all frozen, and have just been handed the document `next`. */
const frozenConverters = async (site, settings) => {
  const worker = site.work(settings)
  await site.submit("first", { content: validPdf() })
  await site.idle()
  const pids = (await site.convertersOf(worker)).map(({ pid }) => pid)
  expect(pids).not.toEqual([])
  for (const pid of pids) signal(pid, "SIGSTOP")
  await site.submit("next", { content: validPdf({ title: "Next" }) })
  await site.reaches("next", "running", "validate")
  // Nothing outside the worker shows its short step from claiming a job to sending the request.
  await sleep(1500)
  return { worker, pids }
}

describe.skipIf(!canBreakPostgres).concurrent("a converter", () => {
  scenario("killed in mid-conversion costs one attempt, and its worker carries on", async (scope) => {
    const site = await open(scope)
    const { pids } = await frozenConverters(site)
    for (const pid of pids) signal(pid, "SIGKILL")

    await expectSound(site)
    expect(await site.attempts("next", "validate")).toMatchObject([
      { outcome: "temporary_failure", reason: "converter_crashed", notes: { converterExit: "signal" } },
      { outcome: "succeeded" }
    ])
  })

  scenario("that is frozen is killed at its deadline, and a retry finishes the document", async (scope) => {
    const site = await open(scope)
    const { pids } = await frozenConverters(site, { CONVERTER_DEADLINE_SECONDS: 8 })
    expect(await site.reaches("next", "failed")).toMatchObject({ reason: "deadline_exceeded" })
    expect(await site.attempts("next")).toMatchObject([{ outcome: "discarded", notes: { converterExit: "killed" } }])
    expect(pids.filter(isRunning)).toHaveLength(pids.length - 1)

    for (const pid of pids) signal(pid, "SIGCONT")
    await run(site.docflow.retry("next"))
    await expectSound(site)
  })

  scenario("that was frozen when its worker was killed ends when it wakes", async (scope) => {
    const site = await open(scope)
    const { pids, worker } = await frozenConverters(site)
    await worker.kill()
    site.work()
    await site.reaches("next", "completed")
    for (const pid of pids) signal(pid, "SIGCONT")
    await expectSound(site)
  })

  scenario(
    "that forks and ignores SIGTERM is gone, with its files, before its retry or after a cancel",
    async (scope) => {
      const site = await open(scope, { retry: { validate: { deadline: "10 seconds", delay: 0 } } })
      const leftOf = ({ detail }) => [...detail.pids.filter(isRunning), ...[detail.scratchFile].filter(existsSync)]
      await site.puppet("a", { faults: { validate: ["hang", "hang"] } })
      await site.submit("stubborn", { ends: "cancelled" })
      const first = await site.calls.nth("hang")
      expect(leftOf(first)).toHaveLength(3)

      const second = await site.calls.nth("hang", 2)
      expect(leftOf(first)).toEqual([])
      await run(site.docflow.cancel("stubborn"))
      const attempts = await until(
        () => site.attempts("stubborn"),
        ({ length }) => length === 2
      )
      expect(leftOf(second)).toEqual([])
      expect(attempts).toMatchObject([{ reason: "deadline_exceeded" }, { outcome: "cancelled" }])
      await expectSound(site)
    }
  )
})
