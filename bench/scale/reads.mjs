// Times what the dashboard and the CLI ask of a full database, through the HTTP API.
import assert from "node:assert/strict"
import { randomUUID } from "node:crypto"
import { Redacted } from "effect"
import { Server } from "../../dist/server/src/index.js"
import { median } from "../measure.mjs"
import { milliseconds, report } from "./support.mjs"

const TARGET_MS = 100

/** Each request, and how many rows its list must have. Those that find nothing have the most to pass over. */
const requests = ({ completed, failed, job }) => [
  ...["me", "overview", "overview?spanMs=604800000", "summary", "summary?tenant=tenant-1", "queues", "cron", "workers"],
  ...["", "/history", "/attempts", "/why", "/verify", "/artifacts/preview"].map(
    (part) => `documents/${completed}${part}`
  ),
  ...["documents/upload-10", `documents/${failed}/why`, `dead-letters/${failed}`],
  ...["", "/history", "/why"].map((part) => `jobs/${job}${part}`),
  ...["dead-letters/stats", "dead-letters/stats?stage=preview", "dead-letters/stats?tenant=tenant-2"],
  ...Object.entries({
    documents: {
      50: [
        "",
        "state=completed",
        "state=failed",
        "state=rejected",
        "stage=preview",
        "reason=corrupt",
        "name=lease",
        "tenant=tenant-3",
        "tenant=tenant-2&state=failed",
        "cursor=0000002"
      ],
      1: ["name=invoice-10-1.pdf"],
      0: [
        "state=queued",
        "state=running",
        "state=cancelled",
        "stage=notify",
        "reason=none",
        "stuckForMs=60000",
        "name=none",
        "tenant=none",
        "tenant=none&state=completed",
        "tenant=tenant-3&state=failed",
        "tenant=tenant-3&reason=corrupt",
        "tenant=tenant-3&name=none"
      ]
    },
    "dead-letters": {
      50: ["", "stage=preview", "workflow=document", "tenant=tenant-2"],
      0: ["reason=none", "stage=notify", "tenant=tenant-3", "removed=true", "since=2200-01-01T00:00:00Z"]
    },
    jobs: {
      50: ["", "name=backlog", "state=queued", "state=scheduled"],
      0: [
        "state=running",
        "state=retrying",
        "state=failed",
        "name=backlog&state=scheduled",
        "tag=none",
        "tenant=tenant-3",
        "reason=none"
      ]
    }
  }).flatMap(([route, searches]) =>
    Object.entries(searches).flatMap(([rows, queries]) => queries.map((query) => [`${route}?${query}`, Number(rows)]))
  )
]

export async function reads({ run }, only = "") {
  const token = randomUUID()
  const url = await run(Server.listen(Server.make({ adminToken: Redacted.make(token) }), { port: 0 }))
  const get = async (path) => {
    const response = await fetch(`${url}/api/${path}`, { headers: { authorization: `Bearer ${token}` } })
    const body = await response.text()
    assert.equal(response.status, 200, `${path}: ${body}`)
    return body
  }
  const list = async (path) => Object.values(JSON.parse(await get(path))).find(Array.isArray)
  const [[completed], [failed], [job]] = await Promise.all(
    ["documents?state=completed", "documents?state=failed", "jobs?name=backlog"].map(list)
  )
  for (const request of requests({ completed: completed.document, failed: failed.document, job: job.id })) {
    const [path, rows] = [request].flat()
    if (!new RegExp(only).test(path)) continue
    if (rows !== undefined) assert.equal((await list(path)).length, rows, path)
    const samples = []
    while (samples.length < 3 && !(samples[0] > 5 * TARGET_MS)) samples.push(await milliseconds(() => get(path)))
    report({ check: "read", path, ms: median(samples), met: median(samples) < TARGET_MS })
  }
}
