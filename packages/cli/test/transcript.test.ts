import { expect, it } from "vitest"
import { firstMiss, transcript } from "../src/demo/transcript.js"

const attempt = (stage, attempt, outcome, more = {}) => ({ stage, attempt, outcome, job: 1, worker: "a#1", ...more })
const attempts = [
  attempt("validate", 1, "succeeded"),
  attempt("preview", 1, "temporary_failure", { reason: "converter_unavailable" }),
  attempt("metadata", 1, "succeeded", { notes: { artifactReused: false } }),
  attempt("preview", 2, "worker_lost"),
  attempt("preview", 3, "succeeded", { worker: "b#1", notes: { artifactReused: true } }),
  attempt("finalize", 1, "succeeded"),
  attempt("notify", 1, "succeeded")
]
const good = {
  document: { notification: { key: "msg" } },
  attempts,
  killed: { name: "a", leftArtifact: true },
  artifacts: { preview: 1, metadata: 1 },
  deliveries: ["msg"]
}

it("passes the record of a recovery", () => {
  expect(firstMiss(transcript(good as never))).toBeUndefined()
})

it.each([
  [{ deliveries: ["msg", "msg"] }, "notifications=2 duplicate_effects=1"],
  [{ deliveries: ["other"] }, "notifications=0"],
  [{ artifacts: { preview: 2, metadata: 1 } }, "preview=2 metadata=1 notifications=1 duplicate_effects=1"],
  [{ killed: undefined }, "fault=worker_lost worker_killed=false"],
  [{ killed: { name: "a", leftArtifact: false } }, "fault=worker_lost worker_killed=true"],
  [{ attempts: attempts.with(4, { ...attempts[4], job: 2 }) }, "durable_job_recovered=false"],
  [{ attempts: [...attempts, attempt("finalize", 2, "succeeded")] }, "duplicate_effects=1"]
])("fails a record that differs, case %#", (change, shown) => {
  const lines = transcript({ ...good, ...change } as never)
  expect(lines.join("\n")).toContain(shown)
  expect(firstMiss(lines)).toBeDefined()
})
