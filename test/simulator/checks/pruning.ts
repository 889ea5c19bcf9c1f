import { DAY_MS } from "../history.js"
import type { Check } from "./check.js"

const RETAINED_MS = 7 * DAY_MS

export const pruningSpares: Check = {
  guarantee: "pruning takes only what is over",
  situations: ["run pruned", "old failed run spared", "old document spared"],
  watch: (world, demand) => {
    const documents = new Set<string>()
    return {
      changed: ({ after: { run } }) => run.subject?.kind === "document" && documents.add(run.subject.id),
      pruned: (removed) => {
        const { database } = world
        const isOld = (updatedAt: number) => world.storeNow() - updatedAt >= RETAINED_MS
        for (const { jobs, run, updatedAt } of removed) {
          const isOver = run.state !== "active" && run.state !== "failed" && jobs.length === 0
          demand(isOver, () => `${run.id} was pruned, and is ${run.state} with ${jobs.length} jobs.`)
          demand(run.workflow !== "document", () => `A run of ${run.subject?.id} was pruned.`)
          demand(isOld(updatedAt), () => `${run.id} was pruned before its time.`)
          world.count("run pruned")
        }
        demand(database.documents.length === documents.size, () => "A document's record was pruned.")
        demand(database.isMirrored(), () => "Pruning took part of a run.")
        for (const { run, updatedAt } of database.runs.values()) {
          if (isOld(updatedAt) && run.state === "failed") world.count("old failed run spared")
          if (isOld(updatedAt) && run.workflow === "document") world.count("old document spared")
        }
      }
    }
  }
}
