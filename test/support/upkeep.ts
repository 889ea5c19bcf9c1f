/** An installation whose built-in jobs a test starts by hand, and whose blob store it can break. */
import { Blobs } from "docflow"
import { Effect, Stream } from "effect"
import type { Database } from "./backends.js"
import { makeInstallation, type ProcessOptions } from "./installation.js"

export const textOf = (stream) => Stream.mkString(Stream.decodeText(stream))
export const tagOf = (effect) => Effect.match(effect, { onFailure: ({ _tag }) => _tag, onSuccess: () => "succeeded" })

export const MAINTENANCE = { queues: { maintenance: 2 } }

export const withUpkeep = Effect.fnUntraced(function* <D extends Database>(database: D, options: ProcessOptions = {}) {
  const installation = yield* makeInstallation(database)
  const { blobs } = installation
  /** Removals of the keys and prefixes that it matches fail. */
  const storage: { refusing?: RegExp } = {}
  const unless = (remove: Blobs.Service["remove"]) => (key: string) =>
    Effect.suspend(() =>
      storage.refusing?.test(key) ? new Blobs.BlobError({ reason: "blobs_unavailable", message: "down" }) : remove(key)
    )
  const signUpload = (key: string) => Effect.succeed({ method: "PUT", url: key, headers: {} } as const)
  const docflow = yield* installation.open({
    blobs: { ...blobs, signUpload, remove: unless(blobs.remove), removeAll: unless(blobs.removeAll) },
    ...options
  })
  const start = (name: string) => {
    const job = docflow.maintenance.jobs.find(({ plan }) => plan.workflow === `docflow.${name}`)
    return Effect.map(docflow.engine.start(job, null), ({ run }) => run)
  }
  /** Runs a scheduled job on whatever worker there is, and gives its counts. */
  const pass = (name: string) =>
    Effect.map(Effect.flatMap(start(name), docflow.engine.wait), ({ results }) => results.run)
  const plant = (key: string, text = "stray") => blobs.put(key, Stream.encodeText(Stream.succeed(text)))
  return { ...installation, docflow, storage, start, pass, plant }
})
