// pg-boss's own dependency feature: submit inserts all five jobs, and a background pass unblocks them.
import { setTimeout as sleep } from "node:timers/promises"
import { presets as base, connect, record } from "./pg-boss.mjs"

export const presets = {
  default: {},
  // `resolveEveryMs` is this harness's option: call boss.resolveFlow() in a loop rather than wait
  // for the background pass, which runs at most once a second.
  tuned: { ...base.tuned, resolveEveryMs: 100 },
  tunedFor: {
    documents: { max: 8 },
    latency: { notify: true, notifyPollingIntervalSeconds: 0.5, resolveEveryMs: 10 }
  }
}

const DEPENDS_ON = {
  validate: [],
  preview: ["validate"],
  metadata: ["validate"],
  finalize: ["preview", "metadata"],
  notify: ["finalize"]
}

export async function open(url, { resolveEveryMs, ...settings }) {
  const { boss, peer, submitWith, workStages } = await connect(url, settings)
  const flow = (data) => Object.entries(DEPENDS_ON).map(([name, dependsOn]) => ({ ref: name, name, data, dependsOn }))

  let closing = false
  const resolver = (async () => {
    while (resolveEveryMs && !closing) {
      await boss.resolveFlow()
      await sleep(resolveEveryMs)
    }
  })()

  return {
    ...peer,
    pollMs: resolveEveryMs ?? 1000 * (settings.flowIntervalSeconds ?? 5),
    submit: (uploadKey) => submitWith(uploadKey, (data, db) => boss.flow(flow(data), { db })),
    workDocuments: (onStage) =>
      workStages({ transactional: true }, async (stage, jobs, db) => {
        jobs.forEach(() => onStage(stage))
        await record(db, stage, jobs)
      }),
    async close() {
      closing = true
      await resolver
      await peer.close()
    }
  }
}
