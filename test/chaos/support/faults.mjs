// The soak's workers, and what it does to them. A seed fixes the faults' order and targets, but not their timing.
import { createHash } from "node:crypto"
import { signal } from "./processes.mjs"
import { LEASE_MS } from "./site.mjs"
import { range, sleep, until } from "./waiting.mjs"

const WORKERS = 3

/** Numbers in [0, 1). */
export function seeded(seed) {
  let drawn = 0
  return () => createHash("sha256").update(`${seed} ${drawn++}`).digest().readUInt32BE() / 2 ** 32
}

/** Each kind of fault, spread evenly with some jitter over the first nine tenths of the documents. */
export function planFaults({ crashes, documents, kills }, random) {
  const some = Math.ceil(kills / 10)
  const counts = { workerKills: kills, databaseCrashes: crashes, workerFreezes: some, converterKills: some }
  return Object.entries({ ...counts, converterFreezes: some, backendKills: some })
    .flatMap(([kind, count]) => range(count).map((n) => ({ kind, after: (0.9 * documents * (n + random())) / count })))
    .sort((a, b) => a.after - b.after)
}

/** Keeps the workers running, as a supervisor does. One that cannot reach the database at its start exits. */
function supervise(site, count) {
  const [workers, unprovoked, dismissed] = [[], [], new WeakSet()]
  const start = (place) => {
    const worker = site.work({ CONVERTER_PROCESSES: 1 })
    workers[place] = worker
    worker.ended.then(({ code, stderr }) => {
      if (dismissed.has(worker)) return
      if (code === 1 && !stderr.includes("Serving")) count("refusedStarts")
      else unprovoked.push(`A worker ended with code ${code}: ${stderr}`)
      start(place)
    })
  }
  range(WORKERS).forEach(start)
  return {
    workers,
    replace: async (worker, end) => {
      dismissed.add(worker)
      await end()
      start(workers.indexOf(worker))
    },
    /** Starts no more workers, and describes each that ended by itself. */
    dismiss: () => {
      for (const worker of workers) dismissed.add(worker)
      return unprovoked
    }
  }
}

export function makeFaults(site, server, random) {
  const counts = {}
  const count = (kind) => (counts[kind] = (counts[kind] ?? 0) + 1)
  const { dismiss, replace, workers } = supervise(site, count)
  const thaws = []
  const pick = (items) => items[Math.floor(random() * items.length)]

  /** A worker that has begun to convert, with its converters. Killing any other would prove little. */
  const pickBusy = async () => {
    const pairs = () => Promise.all(workers.map(async (worker) => ({ worker, own: await site.convertersOf(worker) })))
    const busy = async () => (await pairs()).filter(({ own }) => own.length > 0)
    return pick(await until(busy, ({ length }) => length > 0))
  }
  const freeze = (pid, ms) => {
    if (signal(pid, "SIGSTOP")) thaws.push(sleep(ms).then(() => signal(pid, "SIGCONT")))
  }

  const faults = {
    workerKills: async () => {
      const { worker } = await pickBusy()
      await replace(worker, worker.kill)
    },
    workerFreezes: async () => freeze((await pickBusy()).worker.pid, LEASE_MS * (0.5 + 2 * random())),
    converterKills: async () => signal(pick((await pickBusy()).own).pid, "SIGKILL"),
    converterFreezes: async () => freeze(pick((await pickBusy()).own).pid, LEASE_MS * random()),
    backendKills: () => site.database.killBackends(),
    databaseCrashes: async () => {
      await server.stop("immediate")
      await sleep(1.5 * LEASE_MS * random())
      await server.start()
    }
  }
  const counted = Object.entries(faults).map(([kind, inject]) => [kind, () => inject().then(() => count(kind))])

  return {
    ...Object.fromEntries(counted),
    counts,
    /** A worker sweeps up after dead ones when it first writes and converts, so all are started afresh. */
    cease: async () => {
      await Promise.all(thaws)
      await Promise.all(workers.map((worker) => replace(worker, worker.stop)))
    },
    dismiss
  }
}
