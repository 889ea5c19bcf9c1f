// npm run simulate:bugs [-- part of a bug's name]: plants each bug in turn, and shows what catches it.
import { hunt, patch } from "./plant.mjs"
import { BUGS } from "./planted.mjs"

/** As many as `npm test` runs. */
const HISTORIES = 2000

const bugs = BUGS.filter(({ name }) => name.includes(process.argv.slice(2).join(" ")))
const stale = bugs.flatMap((bug) => {
  try {
    patch(bug)
    return []
  } catch (error) {
    return error.message
  }
})
if (bugs.length === 0 || stale.length > 0) {
  console.error(stale.join("\n") || "No bug has that in its name.")
  process.exit(1)
}

let caught = 0
for (const bug of bugs) {
  const found = await hunt(bug, HISTORIES)
  if (found === undefined) {
    console.log(`MISSED: ${bug.name}. None of ${HISTORIES} histories broke guarantee ${bug.guarantee}.\n`)
    continue
  }
  caught++
  console.log(`Caught: ${bug.name}\n  by ${found.violation.guarantee}: ${found.violation.message}`)
  console.log(`${found.text.replace(/^/gm, "  ")}\n`)
}
console.log(`${caught} of ${bugs.length} planted bugs were caught.`)
process.exitCode = caught === bugs.length ? 0 : 1
