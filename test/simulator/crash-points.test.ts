import { describe, expect, it } from "vitest"
import { runAll } from "./campaign.js"
import { singleCrashes } from "./crashPoints.js"
import type { Point } from "./history.js"
import { explain, shrink } from "./shrink.js"
import { runSimulator } from "./tools/run.js"

describe("one document completes", () => {
  it("after a crash before or after any one call", () => {
    const histories = singleCrashes()
    const calls = histories.map(({ steps }) => (steps[1]?.when as Point | undefined)?.call)
    expect(calls).toEqual(
      expect.arrayContaining(["blobs.put", "store.commit", "converter.preview", "store.settle", "receiver.send"])
    )
    const { counts, failures } = runAll(histories)
    if (failures[0]) expect.fail(explain(shrink(failures[0].history)))
    const { length } = histories
    expect(counts).toMatchObject({ "fault: crash": length, "run completed": length, "run failed": 0 })
  })

  it("after any two crashes on its path", { timeout: 600_000 }, async () => {
    const output = await runSimulator("--crash-pairs", "--busy")
    const pairs = Number.parseInt(output, 10)
    expect(pairs).toBeGreaterThan(1000)
    expect(output).toContain(`made ${2 * pairs} crashes, and 0 broke a guarantee.`)
    expect(output).toContain(`completed ${pairs} times, and failed 0 times.`)
  })
})
