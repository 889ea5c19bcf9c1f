// A second docflow process for the variants of `documents`. It submits or works when its parent says so.
import { concurrently } from "./measure.mjs"
import { open } from "./peers/docflow.mjs"

const peer = await open(process.env.DATABASE_URL, JSON.parse(process.argv[2]))
const stages = []
const tell = (stage) => stages.push(stage) === 1 && setImmediate(() => process.send(stages.splice(0)))

process.on("disconnect", peer.close)
process.on("message", async ({ callers, n, work }) => {
  if (work) return peer.workDocuments(tell)
  await concurrently(callers, n, (i) => peer.submit(`upload-${i}`))
  process.send("submitted")
})
process.send("ready")
