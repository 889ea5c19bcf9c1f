/** Outlives an orphaned converter process, to remove what its descendants wrote before they died with it. */
import { removeScratch } from "../converter/scratch.js"
import { killGroup } from "../converter/tree.js"

const [group, scratch] = process.argv.slice(2)
if (scratch !== undefined) {
  await killGroup(Number(group))
  await removeScratch(scratch)
}
