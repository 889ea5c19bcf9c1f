// One installation: a database, blobs and a receiver, a client in this process, and workers in others.
import { createHash } from "node:crypto"
import { mkdirSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { Docflow, Engine, Reader } from "docflow"
import { NodeDocflow } from "docflow/node"
import { Embedded } from "docflow/store-pg"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as Redacted from "effect/Redacted"
import { bundled } from "../../support/bundled.mjs"
import { makeCalls, startReceiver } from "./calls.mjs"
import { scratchFolder } from "./database.mjs"
import { launch, processesIn, signal } from "./processes.mjs"
import { range, until } from "./waiting.mjs"

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url))

/** For a worker whose lease is to run out. A busy machine does not make it lapse; other workers keep the default. */
export const LEASE_MS = 3000

export const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`

/** Rejects with the effect's own error. */
export const run = async (effect) =>
  Either.getOrThrowWith(await Effect.runPromise(Effect.either(effect)), (error) => error)

function makeWorkers(scope, { calls, folder, options }) {
  const started = []
  const webhookUrl = Redacted.value(options.webhook.url)
  const start = (args, settings, more) => {
    const env = { PATH: process.env.PATH, TMPDIR: join(folder, "scratch"), ...settings }
    const child = launch(scope, process.execPath, args, { env, cwd: folder, ...more })
    started.push(child)
    return child
  }

  /** The real command. `settings` are its variables, without `DOCFLOW_`. */
  const cli = (args, settings) => {
    const { blobs, databaseUrl, home } = options
    const all = { HOME: home, DATABASE_URL: databaseUrl, BLOBS: blobs, WEBHOOK_URL: webhookUrl, ...settings }
    const variables = Object.entries(all).map(([name, value]) => [`DOCFLOW_${name}`, value])
    return start([pathOf("../../../dist/bin/docflow.js"), ...args], Object.fromEntries(variables))
  }

  /** A worker whose converter is scripted through `calls`. Takes the options of a worker, and those in puppet.mjs. */
  const spawnPuppet = (name, { url = options.databaseUrl, lease, queues, pollInterval, ...more } = {}) => {
    const worker = { name, lease, queues, pollInterval, grace: more.grace }
    const argument = JSON.stringify({ ...options, ...more, databaseUrl: url, webhook: webhookUrl, worker })
    const program = bundled(new URL("puppet.mjs", import.meta.url), process.env.DOCFLOW_TEST_FOLDER ?? folder)
    const puppet = start([program, argument], {}, { stdio: ["ignore", "pipe", "pipe", "ipc"] })
    const own = new Map()
    puppet.child.on("message", ({ id, interrupted, ...facts }) => {
      const reply = (order) => puppet.child.send({ id, order }, () => {})
      if (interrupted) own.get(id).interrupted = true
      else own.set(id, calls.receive({ ...facts, worker: name }, reply))
    })
    return puppet
  }

  return {
    cli,
    spawnPuppet,
    work: (settings, args = []) => cli(["work", ...args], { WORKER_LEASE_SECONDS: LEASE_MS / 1000, ...settings }),
    puppet: async (name, settings) => {
      const puppet = spawnPuppet(name, settings)
      await until(() => calls.all({ stage: "ready", worker: name })[0] ?? !puppet.isAlive())
      if (!puppet.isAlive() && calls.all({ worker: name }).length === 0) throw new Error(puppet.log())
      return puppet
    },
    convertersOf: async (worker) => (await processesIn(folder)).filter(({ parent }) => parent === worker.pid),
    stopAll: () => Promise.all(started.map((child) => child.stop()))
  }
}

async function makeClient({ defer }, options) {
  const runtime = ManagedRuntime.make(NodeDocflow.layer(options))
  defer(runtime.dispose)
  const [docflow, engine, reader] = await runtime.runPromise(
    Effect.all([Docflow.Docflow, Engine.Engine, Reader.Reader])
  )
  /** By key: what each submit was told, and how the document should end. */
  const accepted = new Map()

  const submit = async (name, { content = Buffer.from(name), ends = "completed" } = {}) => {
    const { document } = await run(docflow.submit({ key: name, filename: name, content }))
    accepted.set(name, { id: document.document, digest: digestOf(content), ends })
    return document
  }
  const submitMany = async (count, prefix = "page") => {
    const names = range(count).map((index) => `${prefix}-${index}`)
    await run(Effect.forEach(names, (name) => Effect.promise(() => submit(name)), { concurrency: 20 }))
    return names
  }
  // Pooled connections that a fault has broken fail one read each.
  const read = (effect) => run(Effect.retry(effect, { times: 20, while: ({ _tag }) => _tag === "StoreError" }))
  const status = (name) => read(docflow.status(name))
  const attempts = (name, stage) => read(docflow.attempts(name, { stage }))

  return {
    ...{ docflow, engine, reader, accepted, read, submit, submitMany, status, attempts },
    /** As in "a worker_lost": who ran each attempt, and how it ended. */
    outcomes: async (name, stage) =>
      (await attempts(name, stage)).map(({ outcome, worker }) => `${worker.split("#")[0]} ${outcome}`),
    reaches: (name, state, stage) =>
      until(
        () => status(name),
        (document) => (stage ? document.stages[stage] : document).state === state
      ),
    idle: () =>
      until(
        () => read(reader.runs({ states: ["active"], limit: 1 })),
        ({ length }) => length === 0
      )
  }
}

/** The installation without its client, for a database that is still empty. Without `database` it is the embedded one. */
export async function prepareSite(scope, database, { url = database?.url, blobs, ...more } = {}) {
  const folder = scratchFolder(scope)
  mkdirSync(join(folder, "scratch"))
  const calls = makeCalls()
  const place = database ? { databaseUrl: url } : { home: join(folder, "home") }
  const webhook = { url: Redacted.make(await startReceiver(scope, calls)) }
  const options = { ...place, blobs: blobs ?? join(folder, "blobs"), webhook, ...more }
  scope.defer(async () => {
    if (options.home) await run(Embedded.stop(join(options.home, "database")))
    for (const { pid } of await processesIn(folder)) signal(pid, "SIGKILL")
  })
  const site = { database, folder, calls, options, ...makeWorkers(scope, { calls, folder, options }) }
  return { ...site, open: async () => ({ ...site, ...(await makeClient(scope, options)) }) }
}

/** `options` are those of `NodeDocflow`, and a `url` that leads to the database by another way. */
export async function openSite(scope, database, options) {
  const site = await prepareSite(scope, database, options)
  await run(NodeDocflow.migrate(site.options))
  return site.open()
}
