import type { StoredRun } from "../world/facts.js"
import { attemptsOf, type Check } from "./check.js"

const CONVERTING = ["validate", "preview", "metadata"]

const hasPassed = (stored: StoredRun | undefined) =>
  stored && attemptsOf(stored, "scan").some(({ outcome }) => outcome === "succeeded")

export const scanComesFirst: Check = {
  guarantee: "scans come before the converter",
  situations: ["converter ran after a scan", "scan rejected a document"],
  watch: (world, demand) => {
    if (!world.history.setup.scan) return {}
    return {
      began: ({ run = "", stage }) => {
        if (!CONVERTING.includes(stage)) return
        demand(hasPassed(world.database.runs.get(run)), () => `The converter has the unscanned bytes of ${run}.`)
        world.count("converter ran after a scan")
      },
      changed: ({ after, entries }) => {
        const early = !hasPassed(after) && after.jobs.some(({ stage }) => CONVERTING.includes(stage))
        demand(!early, () => `${after.run.id} has a job for the converter, and has not passed the scan.`)
        const rejected = entries.some(({ event, stage }) => event === "rejected" && stage === "scan")
        if (rejected) world.count("scan rejected a document")
      }
    }
  }
}
