/** A thread in each converter process. It acts even while the main thread is stuck in native code or WASM. */
import { writeSync } from "node:fs"
import { workerData } from "node:worker_threads"
import { perish } from "../converter/child/orphan.js"
import type { Watch } from "../converter/child/serve.js"
import { ALARM_FD, killTree } from "../converter/tree.js"

const POLL_MILLIS = 20

const { setup, busy } = workerData as Watch
const pause = new Int32Array(new SharedArrayBuffer(4))

for (;;) {
  // An idle main thread allocates nothing, and notices the parent's death by itself.
  Atomics.wait(busy, 0, 0)
  if (process.ppid !== setup.parent) perish(setup.scratch)
  if (process.memoryUsage.rss() > setup.memoryMiB * 2 ** 20) {
    writeSync(ALARM_FD, "!")
    killTree(process.pid)
  }
  Atomics.wait(pause, 0, 0, POLL_MILLIS)
}
