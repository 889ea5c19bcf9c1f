import { isDeepStrictEqual } from "node:util"
import { attemptsOf, type Check, documentRuns, graphOf, inputOf } from "./check.js"

export const oneResult: Check = {
  guarantee: "2 one result",
  watch: (world, demand) => ({
    changed: ({ after, before }) => {
      const { id } = after.run
      for (const [stage] of graphOf(after.run)) {
        const done = stage in after.results
        const successes = attemptsOf(after, stage).filter(({ outcome }) => outcome === "succeeded").length
        const jobs = after.jobs.filter((job) => job.stage === stage).length
        demand(successes === Number(done), () => `${stage} of ${id} has ${successes} successes, and ${+done} results.`)
        demand(jobs <= Number(!done), () => `${stage} of ${id} has ${jobs} jobs, and ${+done} results.`)
        if (!before || !(stage in before.results)) continue
        demand(isDeepStrictEqual(before.results[stage], after.results[stage]), () => `The result of ${stage} changed.`)
      }
      const completions = after.ledger.filter(({ event }) => event === "completed").length
      demand(completions <= 1, () => `${id} completed ${completions} times.`)
      if (before) return

      // No history hands the same bytes or input in twice, except under the same key.
      const input = inputOf(after.run)
      if (input === undefined) {
        const twins = [...world.database.runs.values()].filter(({ run }) => run.input === after.run.input)
        return demand(twins.length === 1, () => `One request started ${twins.length} runs.`)
      }
      const others = documentRuns(world).filter(({ run }) => run.id !== id)
      const earlier = others.filter((other) => other.input.document === input.document).length
      demand(input.version === earlier + 1, () => `Run ${earlier + 1} of ${input.document} is of v${input.version}.`)
      demand(
        others.every((other) => other.input.digest !== input.digest),
        () => `"${world.contents.get(input.digest)}" was taken in twice.`
      )
    }
  })
}
