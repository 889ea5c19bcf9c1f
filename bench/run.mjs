import { parseArgs } from "node:util"
import { withScratchDatabase } from "./database.mjs"
import { workloads } from "./workloads.mjs"

const PEERS = ["docflow", "graphile-worker", "pg-boss", "pg-boss-flow", "dbos", "dbos-direct"]
const USAGE = `usage: DATABASE_URL=postgres://... node run.mjs <peer> <workload> [--tuned] [--n N] [--set JSON]
  peers:     ${PEERS.join(", ")}
  workloads: ${Object.keys(workloads).join(", ")}`

const {
  values: flags,
  positionals: [peerName, workloadName]
} = parseArgs({
  allowPositionals: true,
  options: { tuned: { type: "boolean" }, n: { type: "string" }, set: { type: "string" } }
})
const workload = workloads[workloadName]
const n = Number(flags.n ?? workload?.n)
const isOffered = workload && PEERS.includes(peerName) && peerName === (workload.only ?? peerName)
if (!process.env.DATABASE_URL || !isOffered || !Number.isInteger(n) || n < 1) {
  console.error(USAGE)
  process.exit(2)
}

console.log = console.info = console.error // Peers log to stdout, which is kept for the result.
const { open, presets } = await import(`./peers/${peerName}.mjs`)
const settings = {
  ...(flags.tuned ? { ...presets.tuned, ...presets.tunedFor?.[workloadName] } : presets.default),
  ...JSON.parse(flags.set ?? "{}")
}

const result = await withScratchDatabase(process.env.DATABASE_URL, async (url, db) => {
  const peer = await open(url, settings, db)
  try {
    return await workload.run({ peer, db, n, url, settings })
  } finally {
    await peer.close()
  }
})

const preset = flags.tuned ? "tuned" : "default"
const report = { peer: peerName, workload: workloadName, settings: { preset, ...settings }, n, ...result }
process.stdout.write(`${JSON.stringify(report)}\n`)
