import { setImmediate } from "node:timers/promises"
import { describe, expect, it } from "vitest"
import { add, emptyTally, runAll, type Tally } from "./campaign.js"
import { crashPairs, singleCrashes } from "./crashPoints.js"
import type { History, Point } from "./history.js"
import { explain, shrink } from "./shrink.js"

/** Fails with the shrunk history and its trace. */
const expectAllToHold = async (histories: ReadonlyArray<History>): Promise<Tally> => {
  const tally = emptyTally()
  for (let start = 0; start < histories.length; start += 50) {
    // A history never yields, and the test runner has messages to answer.
    await setImmediate()
    add(tally, runAll(histories.slice(start, start + 50)))
    const [failure] = tally.failures
    if (failure) expect.fail(explain(shrink(failure.history)))
  }
  return tally
}

const expectEachToComplete = async (histories: ReadonlyArray<History>, crashes: number) => {
  const { counts } = await expectAllToHold(histories)
  expect(counts["fault: crash"]).toBe(histories.length * crashes)
  expect(counts["run completed"]).toBe(histories.length)
  expect(counts["run failed"]).toBe(0)
}

describe("one document completes", () => {
  it("after a crash before or after any one call", async () => {
    const histories = singleCrashes()
    const calls = histories.map(({ steps }) => (steps[1]?.when as Point | undefined)?.call)
    expect(calls).toEqual(
      expect.arrayContaining(["blobs.put", "store.commit", "converter.preview", "store.settle", "receiver.send"])
    )
    await expectEachToComplete(histories, 1)
  })

  it("after any two crashes on its path", { timeout: 600_000 }, async () => {
    const histories = crashPairs("on the path")
    expect(histories.length).toBeGreaterThan(1000)
    await expectEachToComplete(histories, 2)
  })
})
