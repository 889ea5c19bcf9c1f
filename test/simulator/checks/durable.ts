import type { Docflow, Engine } from "docflow"
import * as Exit from "effect/Exit"
import { digestOf } from "../world/world.js"
import { type Check, type DocumentInput, documentRuns, inputOf } from "./check.js"

export const durable: Check = {
  guarantee: "1 accepted means durable",
  watch: (world, demand) => {
    const demandBytes = ({ blob, digest, document }: DocumentInput) => {
      const bytes = world.blob(blob)
      const kept = world.tampered.has(blob) || (bytes && digestOf(bytes) === digest)
      demand(kept, () => `${document} is in the store, and its bytes are not in the blobs.`)
    }
    const runWith = (content: string) =>
      documentRuns(world).find(({ input }) => world.contents.get(input.digest) === content)
    return {
      changed: ({ after, before }) => {
        if (before) return
        demand(after.jobs.length > 0, () => `Run ${after.run.id} was committed without a job.`)
        const input = inputOf(after.run)
        if (input === undefined) return
        demandBytes(input)
        const record = world.database.documents.find(({ id }) => id === input.document)
        demand(record?.run === after.run.id, () => `${input.document} does not point to its new run.`)
      },
      stored: () => {
        for (const { id, run } of world.database.documents) {
          demand(world.database.runs.has(run ?? ""), () => `${id} was committed without its run.`)
        }
      },
      blobChanged: ({ key }) => {
        for (const { input } of documentRuns(world)) if (input.blob === key) demandBytes(input)
      },
      answered: ({ exit, request }) => {
        if (Exit.isFailure(exit)) return
        if (request.do === "start") {
          const started = world.database.runs.get((exit.value as Engine.Started).run)
          demand(started?.run.input === request.subject, () => `The start of ${request.subject} left no run.`)
        }
        if (!("content" in request)) return
        const { document } =
          request.do === "submit"
            ? (exit.value as Docflow.Submitted).document
            : (exit.value as Docflow.Submitted["document"])
        demand(
          runWith(request.content)?.input.document === document,
          () => `"${request.content}" was accepted as ${document}, which has no run of those bytes.`
        )
      }
    }
  }
}
