import { describe, expect } from "@effect/vitest"
import { Store } from "docflow"
import { MemoryBlobs } from "docflow/store-memory"
import { Effect, Stream } from "effect"
import { MEMORY_AND_SQL, memoryDatabase, use } from "./support/backends.js"
import { infoOf } from "./support/blobs-conformance.js"
import { bytes, makeInstallation, upload } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"

const unread = Stream.dieMessage("The content was read")

describe.each(MEMORY_AND_SQL)("on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation))

  describe("a submit key", () => {
    test("returns the same document for the same bytes, and keeps one input", function* ({ keys, open }) {
      const docflow = yield* open()
      const first = yield* docflow.submit({ ...upload(), key: "k" })
      expect(yield* docflow.submit({ ...upload(), key: "k" })).toEqual({ ...first, created: false })
      const declared = { filename: "x", content: unread, key: "k", digest: first.document.input.digest }
      expect(yield* docflow.submit(declared)).toEqual({ ...first, created: false })
      expect(keys("input/")).toHaveLength(1)
    })

    test("is refused with other bytes, and is free for another tenant", function* ({ keys, open }) {
      const docflow = yield* open()
      yield* docflow.submit({ ...upload("one"), key: "k" })
      const error = yield* Effect.flip(docflow.submit({ ...upload("two"), key: "k" }))
      expect(error).toMatchObject({ _tag: "KeyConflict", document: "doc_1" })
      expect(keys("input/")).toHaveLength(1)
      expect(yield* docflow.submit({ ...upload("two"), key: "k", tenant: "acme" })).toMatchObject({ created: true })
    })

    test("is refused if it could be taken for another document's id", function* ({ open }) {
      const { status, submit, uploads } = yield* open()
      for (const call of [submit, uploads.create]) {
        expect((yield* Effect.flip(call({ ...upload(), key: "doc_2" }))).message).toContain("form of a document's id")
      }
      yield* submit({ ...upload(), key: "doc_2.pdf" })
      expect((yield* status("doc_2.pdf")).document).toBe("doc_1")
    })

    test("still knows its first bytes after a replace", function* ({ open }) {
      const docflow = yield* open()
      yield* docflow.submit({ ...upload("one"), key: "k" })
      yield* docflow.replace("k", upload("two"))
      const again = yield* docflow.submit({ ...upload("one"), key: "k" })
      expect(again).toMatchObject({ created: false, document: { document: "doc_1", inputVersion: 2 } })
      expect(yield* docflow.submit({ ...upload("two"), key: "k" })).toEqual(again)
    })

    test.live("makes one document and one event of 50 submits at once", function* ({ keys, open }) {
      const processes = [yield* open(), yield* open(), yield* open()]
      const submits = Array.from({ length: 50 }, (_, n) => processes[n % 3].submit({ ...upload(), key: "k" }))
      const results = yield* Effect.all(submits, { concurrency: "unbounded" })
      expect(results.filter(({ created }) => created)).toHaveLength(1)
      expect(new Set(results.map(({ document }) => document.document)).size).toBe(1)
      expect(keys("input/")).toHaveLength(1)

      const [docflow] = processes
      yield* docflow.work()
      yield* docflow.idle()
      expect((yield* docflow.list()).documents).toMatchObject([{ state: "completed" }])
      expect(yield* Stream.runCount(docflow.eventLog)).toBe(1)
    })
  })

  describe("a submit", () => {
    test("without a key makes a new document each time", function* ({ open }) {
      const docflow = yield* open()
      expect([yield* docflow.add("same"), yield* docflow.add("same")]).toEqual(["doc_1", "doc_2"])
    })

    test.live("whose reply is lost makes one document, as does a replace", function* ({ keys, open }) {
      const docflow = yield* open()
      for (const key of ["k", undefined]) {
        docflow.link.loseReply(() => true)
        expect(yield* docflow.submit({ ...upload(), key })).toMatchObject({ created: true })
      }
      docflow.link.loseReply(() => true)
      expect(yield* docflow.replace("k", upload("two"))).toMatchObject({ inputVersion: 2 })
      expect(docflow.link.repliesLost()).toBe(3)
      expect((yield* docflow.list()).documents).toHaveLength(2)
      expect(keys("input/")).toHaveLength(3)
    })

    test("is accepted up to the size limit, and leaves nothing past it", function* ({ keys, open }) {
      const docflow = yield* open({ maxInputBytes: 10 })
      const endless = Stream.forever(Stream.succeed(bytes("abc")))
      const tooLarge = [upload("12345678901"), { content: endless }, { content: unread, bytes: 11 }]
      for (const input of tooLarge) {
        const error = yield* Effect.flip(docflow.submit({ filename: "big", ...input }))
        expect(error).toMatchObject({ _tag: "TooLarge", message: expect.stringContaining("10 bytes") })
      }
      expect([keys("input/"), (yield* docflow.list()).documents]).toEqual([[], []])

      const id = yield* docflow.add("1234567890")
      expect((yield* Effect.flip(docflow.replace(id, upload("12345678901"))))._tag).toBe("TooLarge")
      expect(yield* docflow.status(id)).toMatchObject({ inputVersion: 1, state: "queued" })
    })

    test("leaves nothing if its stream fails, or is not what was declared", function* ({ keys, open }) {
      const docflow = yield* open()
      const broken = Stream.concat(Stream.succeed(bytes("half")), Stream.fail("unplugged"))
      expect(yield* Effect.flip(docflow.submit({ filename: "a", content: broken }))).toBe("unplugged")
      for (const declared of [{ bytes: 3 }, { digest: infoOf("other").digest }]) {
        expect((yield* Effect.flip(docflow.submit({ ...upload(), ...declared })))._tag).toBe("InvalidInput")
      }
      expect([keys("input/"), (yield* docflow.list()).documents]).toEqual([[], []])
    })

    test("cleans an odd filename, and refuses names that it could not give back exactly", function* ({ open }) {
      const docflow = yield* open()
      const { document } = yield* docflow.submit({ ...upload(), filename: "../é\0 \ud800'.PDF", ref: "$1 \\ \n" })
      expect(document).toMatchObject({ filename: "../é \uFFFD'.PDF", ref: "$1 \\ \n" })
      const bad = [{ filename: "" }, { key: "" }, { key: "a\0" }, { key: "k".repeat(513) }, { tenant: "\ud800" }]
      for (const fields of [...bad, { ref: "r".repeat(1025) }]) {
        const error = yield* Effect.flip(docflow.submit({ ...upload(), ...fields }))
        expect(error).toMatchObject({ _tag: "InvalidInput", message: expect.stringContaining(Object.keys(fields)[0]) })
      }
    })
  })

  describe("a blob store", () => {
    test("is refused by a database that has another", function* ({ open }) {
      yield* open()
      const stranger = yield* MemoryBlobs.make
      const error = yield* Effect.flip(open({ blobs: stranger }))
      expect(error).toMatchObject({ _tag: "BlobsMismatch", message: expect.stringContaining("DOCFLOW_BLOBS") })
      expect(stranger.keys()).toEqual([])
    })

    test("that belongs to another database is refused, and spoils neither", function* ({ open }) {
      const other = yield* makeInstallation(yield* memoryDatabase)
      yield* other.open()
      const refusal = Effect.flip(open({ blobs: other.blobs }))
      expect(yield* refusal).toMatchObject({ message: expect.stringContaining("another database") })
      yield* open()
      expect((yield* refusal)._tag).toBe("BlobsMismatch")
      yield* other.open()
    })

    test("whose marker is damaged is refused", function* ({ blobs, open }) {
      yield* open()
      blobs.damage("installation.json")
      expect(yield* Effect.flip(open())).toMatchObject({ message: expect.stringContaining("damaged") })
    })

    test.live("is paired once when processes with different ones start together", function* ({ blobs, open }) {
      const rival = yield* MemoryBlobs.make
      const starts = [blobs, rival, blobs, rival].map((store) => Effect.isSuccess(open({ blobs: store })))
      const [a, b, c, d] = yield* Effect.all(starts, { concurrency: "unbounded" })
      expect([b, c, d]).toEqual([!a, a, !a])
    })
  })
})

scenarios(Effect.flatMap(memoryDatabase, makeInstallation))(
  "an option out of range is refused by name, before anything is stored",
  function* ({ blobs, open }) {
    const bad = {
      maxInputBytes: [Number.NaN, -1, "10"],
      maxDeadLetters: [0, 1.5],
      knownQueues: ["mail", [""]],
      retry: [{ previews: {} }],
      previewSize: [15, 8193],
      previewFormat: ["jpg"],
      text: ["false"]
    }
    for (const [name, values] of Object.entries(bad)) {
      for (const value of values) {
        expect(String(yield* Effect.catchAllDefect(open({ [name]: value }), Effect.succeed))).toContain(
          `${name} must be`
        )
      }
    }
    expect(blobs.keys()).toEqual([])
  }
)

describe("a document's number", () => {
  const numbered = (...draws: Array<Effect.Effect<number, Store.StoreError>>) =>
    Effect.flatMap(use.memory(), (database) => {
      const nextNumber = Effect.suspend(() => draws.shift())
      const connect = Effect.map(database.connect, (ports) => ({ ...ports, store: { ...ports.store, nextNumber } }))
      return makeInstallation({ ...database, connect })
    })
  const down = new Store.StoreError({ reason: "unavailable", message: "down" })

  scenarios(numbered(...[1, 1, 2].map(Effect.succeed)))(
    "is drawn again if it was given out twice",
    function* ({ open }) {
      const docflow = yield* open()
      expect([yield* docflow.add("one"), yield* docflow.add("two")]).toEqual(["doc_1", "doc_2"])
    }
  )

  scenarios(numbered(down))("leaves no input behind when it cannot be drawn", function* ({ keys, open }) {
    expect((yield* Effect.flip((yield* open()).add())).message).toBe("down")
    expect(keys("input/")).toEqual([])
  })
})
