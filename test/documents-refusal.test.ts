import { describe, expect } from "@effect/vitest"
import { PgTransaction } from "docflow/store-pg"
import { Effect } from "effect"
import { MEMORY_AND_SQL, use } from "./support/backends.js"
import { makeInstallation, upload } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"

describe("inside a caller's transaction", () => {
  const test = scenarios(Effect.flatMap(use[MEMORY_AND_SQL[1]](), makeInstallation)).live

  test("a replace or a staging is refused before any statement or blob", function* ({ keys, open }) {
    const docflow = yield* open()
    const worker = yield* docflow.work()
    const ended = yield* Effect.forEach(["fine", "corrupt"], (text) => Effect.flatMap(docflow.add(text), docflow.wait))
    yield* worker.stop
    const queued = yield* docflow.status(yield* docflow.add())
    const documents = [...ended, queued]
    expect(documents.map(({ state }) => state)).toEqual(["completed", "rejected", "queued"])

    const statements: Array<string> = []
    const inside = PgTransaction.within((sql) => Promise.reject(statements.push(sql)))
    for (const call of [
      ...documents.map(({ document }) => docflow.replace(document, upload())),
      docflow.stage(upload())
    ]) {
      const { message, reason } = yield* Effect.flip(inside(call))
      expect([reason, message]).toEqual(["refused", expect.stringContaining("Only a submit or a start can join")])
    }
    expect([statements, keys("input/").length]).toEqual([[], 3])
  })
})
