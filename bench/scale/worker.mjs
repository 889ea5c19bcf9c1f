// A worker process with default settings. It tells its parent its memory when asked, and ends when they disconnect.
import { once } from "node:events"
import { Worker } from "../../dist/core/src/index.js"
import { defineWorkflow } from "../peers/docflow.mjs"
import { engineLayer, sleeper, withServices } from "./support.mjs"

const WORKLOADS = { sleepers: [sleeper("unlimited"), sleeper("limited")], documents: [defineWorkflow(() => {})] }

function memory() {
  const residentMB = process.memoryUsage.rss() / 1e6
  globalThis.gc()
  return {
    residentMB,
    liveMB: process.memoryUsage().heapUsed / 1e6,
    peakMB: (process.resourceUsage().maxRSS * 1024) / 1e6
  }
}

await withServices(engineLayer(process.env.DATABASE_URL), async ({ fork }) => {
  await fork(Worker.run(WORKLOADS[process.argv[2]]))
  process.on("message", () => process.send(memory()))
  process.send("ready")
  await once(process, "disconnect")
})
