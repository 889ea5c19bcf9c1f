import { attemptsOf, type Check, lastAttempts, orderOf } from "./check.js"

export const fanOutJoins: Check = {
  guarantee: "fan-outs join once, with every output",
  situations: ["fan-out of no items joined", "fan-out of several items joined", "fan-out retried in part"],
  watch: (world, demand) => ({
    changed: ({ after, attempts, before, entries }) => {
      const { jobs, results, run } = after
      if (run.workflow !== "batch" || entries.length === 0) return
      const total = orderOf(run)?.items ?? 0
      const successes = attemptsOf(after, "each").filter(({ outcome }) => outcome === "succeeded")
      const outputs = Array.from({ length: total }, (_, index) => {
        const own = successes.filter(({ item }) => item === index + 1)
        demand(own.length <= 1, () => `Item ${index + 1} of ${run.id} has ${own.length} results.`)
        return own[0] && `item ${index + 1} #${own[0].attempt}`
      })
      const ready = successes.length > 0 && outputs.every(Boolean)
      const joins = attemptsOf(after, "sum").filter(({ outcome }) => outcome === "succeeded").length
      const begun = joins + jobs.filter(({ stage }) => stage === "sum").length
      demand(begun <= Number(ready), () => `${run.id} has ${begun} joins, with the outputs [${outputs}].`)
      demand(begun > 0 || !ready || run.state !== "active", () => `${run.id} has every output, and no join.`)

      const retried = before?.run.state === "failed" && run.state === "active"
      const states = retried ? lastAttempts(after).flatMap(({ entry }) => (entry.item ? entry.outcome : [])) : []
      if (states.includes("succeeded") && !ready) world.count("fan-out retried in part")
      if (!attempts.some(({ outcome, stage }) => stage === "sum" && outcome === "succeeded")) return
      demand(results.sum === outputs.join(), () => `The join of ${run.id} got [${results.sum}], not [${outputs}].`)
      if (total !== 1) world.count(`fan-out of ${total === 0 ? "no" : "several"} items joined`)
    }
  })
}
