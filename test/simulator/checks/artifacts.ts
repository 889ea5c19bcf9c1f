import { TRANSFORM } from "../ports/converter.js"
import { digestOf } from "../world/world.js"
import { type Check, type DocumentInput, documentRuns, inputOf } from "./check.js"

interface Result {
  readonly artifact: { readonly key: string; readonly digest: string; readonly bytes: number }
  readonly metadata?: { readonly title?: string }
}

const STAGES = { preview: "png", metadata: "json" } as const

const keysOf = ({ document, version }: DocumentInput) =>
  Object.entries(STAGES).map(([stage, type]) => `${stage}/${document}/v${version}/${TRANSFORM}.${type}`)

export const artifacts: Check = {
  guarantee: "7 artifacts are whole and rightful",
  watch: (world, demand) => {
    /** What the product has published at each key, by digest. More than one only after damage. */
    const published = new Map<string, Map<string, Buffer>>()
    return {
      blobChanged: ({ key }) => {
        if (key.startsWith("input/") || key === "installation.json") return
        const { input, run } = documentRuns(world).find(({ input }) => keysOf(input).includes(key)) ?? {}
        demand(input, () => `${key} is not the key of any document's artifact.`)
        if (world.blob(key) === undefined) {
          const cancelled = run?.state === "cancelled" && run.reason !== "replaced"
          demand(cancelled, () => `${key} was removed, and its version was not cancelled.`)
          published.delete(key)
          return
        }
        const bytes = Buffer.from(world.blob(key) ?? [])
        // The converter's output names its source, and damage ends in a NUL.
        const rightful = input && bytes.includes(input.digest) && bytes.at(-1) !== 0
        demand(rightful, () => `${key} is not whole, or was not made from its document's bytes.`)
        const versions = (published.get(key) ?? new Map()).set(digestOf(bytes), bytes)
        published.set(key, versions)
        demand(versions.size === 1 || world.tampered.has(key), () => `A second writer replaced ${key}.`)
      },
      changed: ({ after, attempts }) => {
        const input = inputOf(after.run)
        for (const { outcome, stage } of attempts) {
          if (input === undefined || outcome !== "succeeded" || !(stage in STAGES)) continue
          const { artifact, metadata } = after.results[stage] as Result
          const { key } = artifact
          demand(keysOf(input).includes(key) && key.startsWith(stage), () => `${stage} has the artifact ${key}.`)
          const bytes = published.get(key)?.get(artifact.digest)
          demand(bytes?.length === artifact.bytes, () => `The result names bytes that were not published at ${key}.`)
          if (stage !== "metadata" || world.tampered.has(key)) continue
          demand(bytes?.includes(`${metadata?.title}`), () => `The metadata in the result is not that in ${key}.`)
        }
      }
    }
  }
}
