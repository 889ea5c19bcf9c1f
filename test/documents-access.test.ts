import { describe, expect } from "@effect/vitest"
import { Effect, Stream } from "effect"
import { MEMORY_AND_SQL, memoryDatabase, use } from "./support/backends.js"
import { makeInstallation, upload } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"
import { tagOf, textOf } from "./support/upkeep.js"

const callsOn = (client, name) => ({
  status: client.status(name),
  attempts: client.attempts(name),
  history: client.history(name),
  wait: client.wait(name),
  verify: client.verify(name),
  reprocess: client.reprocess({ document: name }),
  file: client.file(name, "input"),
  download: textOf(client.download(name, "input")),
  retry: client.retry(name),
  cancel: client.cancel(name),
  delete: client.delete(name),
  replace: client.replace(name, upload("other"))
})

describe.each(MEMORY_AND_SQL)("on %s", (backend) => {
  const test = scenarios(
    Effect.flatMap(use[backend](), makeInstallation).pipe(Effect.bind("docflow", ({ open }) => open()))
  )

  test("a download gives the input or an artifact, and never damaged bytes", function* ({ blobs, docflow }) {
    const id = yield* docflow.add()
    expect(yield* textOf(docflow.download(id, "input"))).toBe("a lease")
    expect(yield* tagOf(docflow.file(id, "preview"))).toBe("NotFound")
    yield* docflow.work()
    const [other, { artifacts }] = [yield* docflow.wait(yield* docflow.add()), yield* docflow.wait(id)]
    const [{ bytes, digest, key }] = artifacts
    for (const name of ["preview", key]) expect(yield* textOf(docflow.download(id, name))).toBe("picture of a lease")
    expect(yield* docflow.file(id, "preview")).toMatchObject({ bytes, digest })
    for (const name of [other.artifacts[0].key, "installation.json", "../x", "", undefined]) {
      expect(yield* tagOf(docflow.file(id, name))).toBe("NotFound")
    }
    blobs.damage(key)
    expect((yield* Effect.flip(textOf(docflow.download(id, "preview")))).reason).toBe("blob_damaged")
  })

  describe("a tenant's client", () => {
    test("finds nothing of another's, or of nobody's", function* ({ docflow, keys }) {
      const mine = docflow.forTenant("a")
      yield* docflow.submit({ ...upload(), key: "theirs", tenant: "b" })
      yield* docflow.submit({ ...upload(), key: "nobody's" })
      for (const name of ["doc_1", "doc_2", "theirs", "nobody's"]) {
        for (const [call, effect] of Object.entries(callsOn(mine, name))) {
          expect(yield* tagOf(effect), `${call} ${name}`).toBe("NotFound")
        }
      }
      yield* Effect.all([mine.idle(), mine.idle(["doc_1"])])
      expect([(yield* mine.list({ tenant: "b" })).documents, keys("input/").length]).toEqual([[], 2])
    })

    test("has its own keys and events", function* ({ docflow }) {
      const [a, b] = [docflow.forTenant("a"), docflow.forTenant("b")]
      yield* a.submit({ ...upload("of a"), key: "k", tenant: "b" })
      yield* b.submit({ ...upload("of b"), key: "k" })
      yield* docflow.work()
      yield* docflow.idle()
      expect(yield* Effect.forEach([a, b], (each) => textOf(each.download("k", "input")))).toEqual(["of a", "of b"])
      expect([...(yield* Stream.runCollect(a.eventLog))]).toMatchObject([{ data: { document: "doc_1", tenant: "a" } }])
      expect(yield* a.replace("k", upload("new"))).toMatchObject({ document: "doc_1", tenant: "a", inputVersion: 2 })
    })

    test("fails every call when the tenant is missing or malformed", function* ({ docflow }) {
      const id = yield* docflow.add()
      for (const tenant of [undefined, null, "", "a\0", 7]) {
        const client = docflow.forTenant(tenant)
        const calls = {
          ...callsOn(client, id),
          submit: client.submit(upload()),
          stage: client.stage(upload()),
          uploads: client.uploads.create({ filename: "lease.pdf" }),
          list: client.list(),
          idle: client.idle(),
          why: client.why(id),
          summary: client.summary(),
          deadLetters: client.deadLetters.list(),
          verifyAll: Stream.runDrain(client.verifyAll),
          jobs: client.jobs.list(),
          lastEvent: client.lastEvent,
          events: Stream.runDrain(client.events()),
          eventLog: Stream.runDrain(client.eventLog)
        }
        expect(Object.keys(calls).sort()).toEqual(Object.keys(client).sort())
        for (const [call, effect] of Object.entries(calls)) expect(yield* tagOf(effect), call).toBe("InvalidInput")
      }
    })
  })

  describe("staged bytes", () => {
    test("become one document, however many submit them at once", function* ({ docflow, open }) {
      const staged = JSON.parse(JSON.stringify(yield* docflow.stage(upload())))
      expect([staged.filename, staged.bytes, (yield* docflow.list()).documents]).toEqual(["lease.pdf", 7, []])
      const processes = [docflow, docflow, yield* open(), yield* open()]
      const results = yield* Effect.forEach(processes, (each) => each.submit({ staged }), { concurrency: "unbounded" })
      expect(results.map(({ created }) => created).sort()).toEqual([false, false, false, true])
      expect(new Set(results.map(({ document }) => document.document)).size).toBe(1)
      expect((yield* Effect.flip(docflow.submit({ staged, key: "k" }))).message).toContain("already doc_1")
      yield* docflow.work()
      expect((yield* docflow.wait("doc_1")).metadata.title).toBe("a lease")
    })

    test("are not deleted by a key that is taken", function* ({ docflow }) {
      yield* docflow.submit({ ...upload(), key: "same" })
      yield* docflow.submit({ ...upload("other"), key: "other" })
      const staged = yield* docflow.stage(upload())
      const meetKeys = Effect.all([
        docflow.submit({ staged, key: "same" }),
        tagOf(docflow.submit({ staged, key: "other" }))
      ])
      const expected = [{ created: false, document: { document: "doc_1" } }, "KeyConflict"]
      expect(yield* meetKeys).toMatchObject(expected)
      expect((yield* docflow.submit({ staged, key: "own" })).created).toBe(true)
      expect(yield* meetKeys).toMatchObject(expected)
      expect(yield* textOf(docflow.download("own", "input"))).toBe("a lease")
    })

    test("belong to their tenant, and an edited value changes nothing", function* ({ docflow }) {
      const [a, b] = [docflow.forTenant("a"), docflow.forTenant("b")]
      const [secret, own] = [yield* a.stage(upload("secret")), yield* b.stage(upload("own"))]
      for (const [client, staged] of [
        [b, secret],
        [b, { ...secret, tenant: "b" }],
        [docflow, secret],
        [a, {}],
        [a, undefined]
      ]) {
        expect(yield* tagOf(client.submit({ staged }))).toBe("InvalidInput")
      }
      const { document } = yield* b.submit({ staged: { ...secret, id: own.id } })
      expect([document.input.digest, yield* textOf(b.download(document.document, "input"))]).toEqual([
        own.digest,
        "own"
      ])
    })

    test("are staged and submitted once when replies are lost", function* ({ docflow }) {
      docflow.link.loseReply(() => true)
      const staged = yield* docflow.stage(upload())
      docflow.link.loseReply(() => true)
      expect([(yield* docflow.submit({ staged })).created, docflow.link.repliesLost()]).toEqual([true, 2])
    })
  })
})

describe("staged bytes whose number was given out twice", () => {
  const repeating = Effect.flatMap(memoryDatabase, (database) => {
    const numbers = [1, 1, 2]
    const nextNumber = Effect.sync(() => numbers.shift())
    const connect = Effect.map(database.connect, (ports) => ({ ...ports, store: { ...ports.store, nextNumber } }))
    return makeInstallation({ ...database, connect })
  })

  scenarios(repeating)("are not taken for the other document", function* ({ open }) {
    const docflow = yield* open()
    const staged = yield* docflow.stage(upload())
    yield* docflow.forTenant("a").submit(upload())
    for (const created of [true, false]) {
      expect(yield* docflow.submit({ staged })).toMatchObject({ created, document: { document: "doc_2" } })
    }
  })
})
