import { type Check, graphOf, isStopped } from "./check.js"

export const noMissingEdge: Check = {
  guarantee: "3 no missing edge",
  watch: (world, demand) => ({
    changed: ({ after, before, entries }) => {
      const { jobs, results, run } = after
      const graph = graphOf(run)
      for (const [stage, parents] of graph) {
        const ready = parents.every((parent) => parent in results)
        const begun = stage in results || jobs.some((job) => job.stage === stage)
        demand(ready || !begun, () => `${stage} of ${run.id} began before the stages that it waits for had ended.`)
        demand(begun || !ready || run.state !== "active", () => `${stage} of ${run.id} is ready, and has no job.`)
      }
      const whole = graph.every(([stage]) => stage in results)
      demand(whole === (run.state === "completed"), () => `${run.id} is ${run.state} with ${Object.keys(results)}.`)

      if (run.workflow !== "document" || isStopped(before) || entries.length === 0) return
      const stops = after.ledger.filter(({ event }) => ["rejected", "failed", "cancelled"].includes(event)).length
      const events = [...world.database.runs.values()].filter(
        (other) => (other.run.input as { run?: string }).run === run.id
      ).length
      demand(stops === events, () => `${run.id} has stopped ${stops} times, and ${events} runs announce that.`)
    }
  })
}
