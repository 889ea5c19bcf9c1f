import { execSync } from "node:child_process"
import { createRequire } from "node:module"
import { setTimeout as sleep } from "node:timers/promises"
import pg from "pg"

const TIME_LIMIT_MS = 1000 * Number(process.env.TIME_LIMIT_SECONDS ?? 300)

// The peers share one copy of `pg`, and docflow may have another, so this counts every round trip.
let roundTrips = 0
for (const { Client } of new Set([pg, createRequire(new URL("../package.json", import.meta.url))("pg")])) {
  const query = Client.prototype.query
  Client.prototype.query = function (...args) {
    roundTrips++
    return query.apply(this, args)
  }
}

const round = (value) => Number(value.toPrecision(4))

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)]

async function counters(db) {
  const { user, system } = process.cpuUsage()
  const { rows } = await db.query(`select pg_current_wal_insert_lsn() - '0/0' as bytes`)
  const command = process.env.PG_CPU_COMMAND
  return {
    nodeCpu: (user + system) / 1e6,
    postgresCpu: command ? Number(execSync(command)) : NaN,
    walBytes: Number(rows[0].bytes),
    roundTrips
  }
}

function withTimeLimit(promise) {
  const timeout = sleep(TIME_LIMIT_MS, null, { ref: false }).then(() => {
    throw new Error(`not finished after ${TIME_LIMIT_MS / 1000} s: lower --n or raise TIME_LIMIT_SECONDS`)
  })
  return Promise.race([promise, timeout])
}

/** Times `body`, which processes `n` units, and reports what each unit cost. */
export async function throughput(db, n, body) {
  const before = await counters(db)
  const start = performance.now()
  await withTimeLimit(body())
  const seconds = (performance.now() - start) / 1000
  const after = await counters(db)
  const perUnit = (key) => (after[key] - before[key]) / n
  return {
    seconds: round(seconds),
    perSecond: round(n / seconds),
    nodeCpuPer1000: round(1000 * perUnit("nodeCpu")),
    postgresCpuPer1000: round(1000 * perUnit("postgresCpu")),
    roundTripsPerUnit: round(perUnit("roundTrips")),
    walBytesPerUnit: round(perUnit("walBytes"))
  }
}

/**
 * Collects `n` timings from `sample(i)`, one at a time. The random pause before each one lets
 * the peer go idle and keeps samples from locking on to the phase of its polling timer.
 */
export async function latency(n, pollMs, sample) {
  const timings = []
  const start = performance.now()
  const collect = async () => {
    for (let i = 0; i < n; i++) {
      await sleep(10 + Math.random() * pollMs)
      timings.push(await sample(i))
    }
  }
  await withTimeLimit(collect())
  timings.sort((a, b) => a - b)
  const percentile = (p) => round(timings[Math.ceil(p * n) - 1])
  return { seconds: round((performance.now() - start) / 1000), p50: percentile(0.5), p99: percentile(0.99) }
}

/** Calls `task(0)` to `task(n - 1)` from `callers` concurrent loops. */
export async function concurrently(callers, n, task) {
  let next = 0
  const loop = async () => {
    while (next < n) await task(next++)
  }
  await Promise.all(Array.from({ length: callers }, loop))
}

export async function until(condition, intervalMs = 5) {
  while (!(await condition())) if (intervalMs) await sleep(intervalMs)
}
