// Holds an installation to the guarantees, from what the submitter, the receiver, the disk and Postgres each saw.
import { readdir, readFile } from "node:fs/promises"
import { join, relative } from "node:path"
import { processesIn } from "./processes.mjs"
import { digestOf } from "./site.mjs"
import { until } from "./waiting.mjs"

const STAGES = ["validate", "preview", "metadata", "finalize", "notify"]
const WITH_ARTIFACT = ["preview", "metadata"]

export const countBy = (items, keyOf) =>
  Object.fromEntries([...Map.groupBy(items, keyOf)].map(([key, { length }]) => [key, length]).sort())

/** The digest of each file under `root`, by its relative path. */
async function filesIn(root) {
  const files = new Map()
  for (const entry of await readdir(root, { recursive: true, withFileTypes: true })) {
    const path = join(entry.parentPath, entry.name)
    if (entry.isFile()) files.set(relative(root, path), digestOf(await readFile(path)))
  }
  return files
}

/** Every document, with its run and that run's attempts. */
async function documentsOf({ docflow, read, reader }) {
  const all = []
  let cursor
  do {
    const { documents, next } = await read(docflow.list({ cursor, limit: 1000 }))
    const ids = documents.map(({ run }) => run)
    const views = Map.groupBy(await read(reader.runs({ ids })), ({ run }) => run.id)
    const ledger = Map.groupBy(await read(reader.ledger(ids)), ({ run }) => run)
    for (const document of documents) {
      const attempts = ledger.get(document.run).flatMap(({ entry }) => (entry.event === "attempt" ? [entry] : []))
      all.push({ ...document, view: views.get(document.run)[0], attempts })
    }
    cursor = next
  } while (cursor !== undefined)
  return all
}

function* checkAccepted(accepted, documents, files) {
  const byKey = Map.groupBy(documents, ({ key }) => key)
  for (const [key, { digest, ends, id }] of accepted) {
    const [found] = byKey.get(key) ?? []
    if (found?.document !== id) yield ["lost", `${key} was accepted as ${id}, and is now ${found?.document ?? "gone"}`]
    else if (files.get(found.view.run.input.blob) !== digest) yield ["lost", `${key} lacks the bytes it was given`]
    else if (found.state !== ends) yield ["state", `${key} is ${found.state} (${found.reason}), not ${ends}`]
  }
  for (const [key, { length }] of byKey) {
    if (length > 1 || !accepted.has(key)) yield ["invented", `${key} has ${length} documents that nobody was told of`]
  }
}

function* checkRecord({ attempts, key, stages, state, view }) {
  if (view.jobs.length > 0) yield ["job", `${key} still has a job of ${view.jobs[0].stage}`]
  for (const stage of STAGES) {
    const own = attempts.filter((attempt) => attempt.stage === stage)
    if (own.length !== stages[stage].attempts || own.some(({ attempt }, index) => attempt !== index + 1)) {
      yield ["ledger", `${key} records attempts [${own.map(({ attempt }) => attempt)}] of ${stage}`]
    }
    const wanted = Number(state === "completed" || stages[stage].state === "succeeded")
    const successes = own.filter(({ outcome }) => outcome === "succeeded").length
    if (successes !== wanted || Number(stage in view.results) !== wanted) {
      yield ["result", `${key} has ${successes} successes of ${stage}, and results of ${Object.keys(view.results)}`]
    }
  }
}

function* checkArtifacts({ artifacts, document, key, state }, files, byFolder) {
  for (const stage of WITH_ARTIFACT) {
    const stored = byFolder.get(`${stage}/${document}`) ?? []
    const named = artifacts.filter((artifact) => artifact.stage === stage)
    const whole = named.every((artifact) => files.get(artifact.key) === artifact.digest)
    // Beside its own artifact, the metadata stage keeps the text of a document that has any.
    const isText = (path) => stage === "metadata" && path.endsWith(".txt")
    const doubled = [...Map.groupBy(stored, isText).values()].some(({ length }) => length > 1)
    const complete = named.length === stored.length && named.some(({ key }) => !isText(key))
    if (doubled || !whole || (state === "completed" && !complete)) {
      yield ["artifact", `${key} names [${named.map(({ key }) => key)}] for ${stage}, and the blobs hold [${stored}]`]
    }
  }
}

function* checkNotifications({ artifacts, key, notification, state }, received) {
  const [first] = received
  const distinct = new Set(received.map((call) => `${call.key} ${call.body}`)).size
  if (distinct > 1 || (state === "completed" && distinct === 0)) {
    yield ["notification", `${key} was announced under ${distinct} pairs of key and body`]
  } else if (
    first &&
    (first.key !== notification?.key || artifacts.some(({ digest }) => !first.body.includes(digest)))
  ) {
    yield ["notification", `${key} was announced with a key or artifacts that are not on record`]
  }
}

async function* checkLeftovers({ folder, options }, files) {
  // A converter takes a moment to notice that its worker has gone. The embedded database outlives its clients.
  const strays = async () => (await processesIn(folder)).filter(({ command }) => !command.includes("embedded-owner"))
  await until(strays, ({ length }) => length === 0, 5000).catch(() => {})
  for (const { command } of await strays()) yield ["process", command]
  for (const name of await readdir(join(folder, "scratch"))) yield ["scratch", name]
  for (const path of files.keys()) if (/^\.(tmp|aside)\//.test(path)) yield ["temporary", join(options.blobs, path)]
}

/** Stops the workers, and gives the `violations`, each a `kind` and a `detail`, with the evidence behind them. */
export async function audit(site) {
  await site.stopAll()
  const [documents, files] = [await documentsOf(site), await filesIn(site.options.blobs)]
  const received = site.calls.all({ type: "document.completed" })
  const byName = Map.groupBy(received, ({ name }) => name)
  const byFolder = Map.groupBy(files.keys(), (path) => path.split("/", 2).join("/"))
  const deadlocks = site.database?.deadlocks() ?? 0

  const found = [...checkAccepted(site.accepted, documents, files)]
  for (const document of documents) {
    found.push(...checkRecord(document), ...checkArtifacts(document, files, byFolder))
    found.push(...checkNotifications(document, byName.get(document.key) ?? []))
  }
  const keys = new Set(received.map(({ key }) => key))
  if (keys.size < byName.size) found.push(["notification", `${byName.size} documents share ${keys.size} keys`])
  if (deadlocks > 0) found.push(["deadlock", `Postgres logged ${deadlocks}`])
  for await (const leftover of checkLeftovers(site, files)) found.push(leftover)
  return { violations: found.map(([kind, detail]) => ({ kind, detail })), documents, files, received, keys, deadlocks }
}
