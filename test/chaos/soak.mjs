// Sends documents through real workers, converters and Postgres while breaking them, then checks every guarantee.
// Usage: npm run chaos -- [--documents 10000] [--kills 100] [--crashes 5] [--seed 1]
// Figures go to stdout as JSON. Exit codes: 0 sound, 1 a violation, 2 wrong usage.
import { parseArgs } from "node:util"
import { corruptPdf, pdf, text } from "../../fixtures/index.mjs"
import { audit, countBy } from "./support/audit.mjs"
import { startServer } from "./support/database.mjs"
import { makeFaults, planFaults, seeded } from "./support/faults.mjs"
import { submitSurely } from "./support/load.mjs"
import { openSite } from "./support/site.mjs"
import { makeScope, range, sleep } from "./support/waiting.mjs"

const DEFAULTS = { documents: 10_000, kills: 100, crashes: 5, seed: 1 }
/** Submits stay this far ahead of the workers, so that faults meet them too. */
const MAX_BACKLOG = 100
const STALLED_MS = 120_000

function readOptions() {
  try {
    const flags = Object.entries(DEFAULTS).map(([name, value]) => [name, { type: "string", default: `${value}` }])
    const entries = Object.entries(parseArgs({ options: Object.fromEntries(flags) }).values)
    for (const [name, value] of entries) {
      if (!/^\d+$/.test(value)) throw new Error(`--${name} must be a whole number.`)
    }
    const options = Object.fromEntries(entries.map(([name, value]) => [name, Number(value)]))
    if (options.documents < 20) throw new Error("--documents must be at least 20.")
    return options
  } catch (error) {
    console.error(error.message)
    process.exit(2)
  }
}

/** One in fifty is corrupt. The page is a narrow strip, which is quick to render. */
const documentOf = (index) =>
  index % 50 === 7
    ? { content: corruptPdf(), ends: "rejected" }
    : {
        content: pdf({ size: [400, 40], pages: [text(10, 12, 20, `Page ${index}`)], info: { Title: `Page ${index}` } })
      }

/** Submits every document, and injects each fault when its share of them has been submitted. */
async function drive(site, faults, plan, { documents }, tally) {
  const ended = new Set()
  let progressAt = performance.now()
  site.calls.on("notify", (call) => {
    ended.add(call.name)
    progressAt = performance.now()
    // A slow answer leaves time for a kill between the receipt and its record.
    setTimeout(call.answer, 20)
  })
  const wait = async (condition) => {
    for (progressAt = performance.now(); !condition(); await sleep(20)) {
      if (performance.now() - progressAt > STALLED_MS) throw new Error(`Nothing ended for ${STALLED_MS / 1000} s.`)
    }
  }

  let next = 0
  let calm = false
  // The documents cannot run out before the faults do, and the last of them go to workers started after those.
  const limit = () =>
    Math.min(ended.size + MAX_BACKLOG, calm ? documents : (plan[0]?.after ?? 0.9 * documents) + documents / 20)
  const submit = async () => {
    for (let index = next++; index < documents; index = next++) {
      await wait(() => index < limit())
      const repeats = await submitSurely(site, `page-${index}`, documentOf(index))
      tally.repeatedSubmits += repeats
      if (documents >= 1000 && index % 500 === 0) console.error(`${index} submitted, ${ended.size} ended`)
    }
  }
  const inject = async () => {
    for (; plan.length > 0; plan.shift()) {
      await wait(() => site.accepted.size > plan[0].after)
      await faults[plan[0].kind]()
    }
    await faults.cease()
    calm = true
  }
  await Promise.all([inject(), ...range(4).map(submit)])
  await wait(() => ended.size === documents)
  await site.idle()
}

async function soak(scope, options) {
  const startedAt = performance.now()
  const server = await startServer(scope, { fsync: true })
  const site = await openSite(scope, await server.newDatabase(), { events: ["rejected"] })
  const random = seeded(options.seed)
  const faults = makeFaults(site, server, random)
  const tally = { repeatedSubmits: 0 }
  const trouble = await drive(site, faults, planFaults(options, random), options, tally).then(
    () => [],
    (error) => [{ kind: "stalled", detail: error.message }]
  )
  const unprovoked = faults.dismiss().map((detail) => ({ kind: "worker", detail }))
  const { deadlocks, documents, files, keys, received, ...report } = await audit(site)
  const violations = [...trouble, ...unprovoked, ...report.violations]
  const blobs = countBy([...files.keys()], (path) => path.split("/")[0])
  return {
    options,
    seconds: Math.round((performance.now() - startedAt) / 1000),
    faults: faults.counts,
    accepted: site.accepted.size,
    ...tally,
    documents: countBy(documents, ({ state }) => state),
    attempts: countBy(
      documents.flatMap(({ attempts }) => attempts),
      ({ outcome }) => outcome
    ),
    blobs: { input: blobs.input, preview: blobs.preview, metadata: blobs.metadata },
    artifactsReused: documents.flatMap(({ attempts }) => attempts).filter(({ notes }) => notes?.artifactReused).length,
    notifications: { keys: keys.size, deliveries: received.length },
    deadlocks,
    violations: countBy(violations, ({ kind }) => kind),
    examples: violations.slice(0, 20),
    passed: violations.length === 0
  }
}

const scope = makeScope()
const figures = await soak(scope, readOptions()).finally(scope.close)
process.stdout.write(`${JSON.stringify(figures, undefined, 2)}\n`, () => process.exit(figures.passed ? 0 : 1))
