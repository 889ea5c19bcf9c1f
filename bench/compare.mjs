// Runs docflow and each tuned peer in turn on one Postgres, and prints the medians.
import { execFileSync } from "node:child_process"
import { fileURLToPath } from "node:url"
import { parseArgs } from "node:util"
import { withServer } from "./database.mjs"
import { median } from "./measure.mjs"

const CONTESTS = {
  documents: { figure: "perSecond", unit: "workflows/s", peers: ["pg-boss", "graphile-worker", "dbos-direct"] },
  "documents-apart": { figure: "perSecond", unit: "workflows/s", peers: [] },
  "documents-two-workers": { figure: "perSecond", unit: "workflows/s", peers: [] },
  latency: { figure: "p50", unit: "ms", peers: ["graphile-worker", "pg-boss", "dbos-direct"] },
  jobs: { figure: "perSecond", unit: "jobs/s", peers: ["pg-boss", "graphile-worker"] },
  "insert-bulk": { figure: "perSecond", unit: "jobs/s", peers: ["pg-boss", "graphile-worker"] },
  "insert-single": { figure: "perSecond", unit: "jobs/s", peers: ["pg-boss", "graphile-worker"] },
  "job-latency": { figure: "p50", unit: "ms", peers: ["pg-boss", "graphile-worker"] }
}

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: "string", default: "3" } }
})
const workloads = positionals.length > 0 ? positionals : Object.keys(CONTESTS)
const rounds = Number(flags.rounds)
if (!workloads.every((name) => Object.hasOwn(CONTESTS, name)) || !(rounds >= 1)) {
  console.error(`usage: node compare.mjs [--rounds N] [${Object.keys(CONTESTS).join(" | ")}]...`)
  process.exit(2)
}

function measure(url, peer, workload) {
  const script = fileURLToPath(new URL("run.mjs", import.meta.url))
  const options = { env: { ...process.env, DATABASE_URL: url }, stdio: ["ignore", "pipe", "inherit"] }
  return JSON.parse(execFileSync(process.execPath, [script, peer, workload, "--tuned"], options))
}

function contest(url, workload) {
  const { figure, peers, unit } = CONTESTS[workload]
  const samples = new Map(["docflow", ...peers].map((peer) => [peer, []]))
  for (let round = 0; round < rounds; round++) {
    for (const [peer, values] of samples) values.push(measure(url, peer, workload)[figure])
  }
  const own = median(samples.get("docflow"))
  for (const [peer, values] of samples) {
    const ratio = Number((own / median(values)).toFixed(2))
    console.log(
      JSON.stringify({ workload, peer, median: median(values), unit, docflowOverPeer: ratio, samples: values })
    )
  }
}

await withServer((url) => {
  for (const workload of workloads) contest(url, workload)
})
