import { describe, expect, it } from "vitest"
import { seeds } from "./campaign.js"
import { generate } from "./generate.js"
import { simulate } from "./simulate.js"
import { COUNTED } from "./situations.js"
import { runSimulator } from "./tools/run.js"

describe("the simulator", () => {
  it("keeps every guarantee in 2,000 histories, which meet every fault and situation", {
    timeout: 600_000
  }, async () => {
    const output = await runSimulator("--histories", "2000", "--processes", "1")
    expect(output).toMatch(/^2000 histories from seed 1, in \d+ s: 0 failed\.$/m)
    const met = [...output.matchAll(/^ *[1-9]\d* {2}(.+)$/gm)].map(([, name]) => name)
    expect(COUNTED.filter((name) => !met.includes(name))).toEqual([])
  })

  it("commits a job that one worker both rescues, too late, and then runs", () => {
    const processes = ["worker1", "worker2"].map((name) => ({ name, role: "worker", webhook: false }) as const)
    const plain = { installed: true, latencyMs: 0, hints: true, stopEvents: false, timeSlice: 2048 }
    // Whichever commit of a loss is refused, and so waits while the other worker rescues the same job.
    for (const nth of seeds(1, 6)) {
      const { violation } = simulate({
        seed: 1,
        setup: { ...plain, processes, maxAttempts: 1, concurrency: 4 },
        steps: [
          { when: { atMs: 0 }, do: "submit", by: "worker1", subject: "a", content: "poison a", keyed: true },
          { when: { side: "before", call: "store.settle", nth }, do: "fail", how: "refused" }
        ]
      })
      expect(violation).toBeUndefined()
    }
  })

  it("lets a worker whose lease was closed during an outage give the others time to renew theirs", () => {
    const processes = [1, 2, 3].map((n) => ({ name: `worker${n}`, role: "worker", webhook: false }) as const)
    const plain = { installed: true, hints: true, stopEvents: false, timeSlice: 2048, maxAttempts: 3, concurrency: 4 }
    for (const seed of seeds(1, 40)) {
      const { violation } = simulate({
        seed,
        setup: { ...plain, processes, latencyMs: 40 },
        steps: [
          { when: { atMs: 199 }, do: "submit", by: "worker3", subject: "a", content: "a", keyed: true },
          { when: { side: "after", call: "store.settle", nth: 1 }, do: "store outage", ms: 4200 },
          { when: { side: "after", call: "store.renewLease", nth: 1 }, do: "store outage", ms: 8000 }
        ]
      })
      expect(violation).toBeUndefined()
    }
  })

  it("replays a seed exactly, whatever ran before it", () => {
    const record = (seed: number) => {
      const { counts, database, points, trace } = simulate(generate(seed), { trace: true })
      return JSON.stringify([trace, points, [...counts], [...database.runs], database.documents])
    }
    const first = seeds(1, 25).map(record)
    expect(seeds(1, 25).reverse().map(record).reverse()).toEqual(first)
    expect(new Set(first).size).toBe(25)
  })

  it("gives other notification keys to another installation with the same documents at the same times", () => {
    const { setup, steps } = generate(1)
    const calm = { setup: { ...setup, latencyMs: 0 }, steps: steps.filter((step) => step.do === "submit") }
    const [ours, theirs] = [1, 2].map(
      (seed) => `${simulate({ ...calm, seed }, { trace: true }).trace}`.match(/msg_\w+/)?.[0]
    )
    expect(ours).toBeDefined()
    expect(ours).not.toBe(theirs)
  })
})
