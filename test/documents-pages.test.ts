import { describe, expect, it } from "@effect/vitest"
import { FakeConverter } from "docflow/testing"
import { Chunk, Deferred, Effect, Stream } from "effect"
import { groupsOf, pagesIn } from "../packages/core/src/documents/internal/groups.js"
import { MEMORY_AND_SQL, memoryDatabase, use } from "./support/backends.js"
import { bytes, converterError, makeInstallation, upload } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"
import { eventually, until } from "./support/time.js"

const decode = (content) => new TextDecoder().decode(content)
const download = (docflow, id, name) =>
  Effect.map(Stream.runCollect(docflow.download(id, name)), (chunks) => decode(Buffer.concat(Chunk.toArray(chunks))))

/** A file says how many pages it has, and a preview says what was asked for. `before` may fail or hold up a page. */
const paged = (blobs, before = (_page, _count) => undefined, script = {}) => {
  const rendered: Array<string> = []
  const converter = FakeConverter.make(
    {
      metadata: ({ content }) => Effect.succeed({ pages: Number(decode(content)) }),
      preview: ({ content, view: { format, page, size } }) =>
        Effect.map(before(page, Number(decode(content))) ?? Effect.void, () => {
          rendered.push(`${page}/${decode(content)}`)
          return { image: bytes(`${page} ${size} ${format}`) }
        }),
      ...script
    },
    blobs
  )
  return { converter, rendered }
}

const submit = (docflow, count, settings = {}) =>
  Effect.map(docflow.submit({ ...upload(String(count)), ...settings }), ({ document }) => document.document)
const complete = (docflow, count, settings?) => Effect.flatMap(submit(docflow, count, settings), docflow.wait)
const keysOf = ({ artifacts }) => artifacts.map(({ key }) => key)

describe("settings", () => {
  const test = scenarios(Effect.flatMap(memoryDatabase, makeInstallation)).live

  test("are the submission's, else the submitter's, else the worker's, and name the artifact", function* ({
    blobs,
    open
  }) {
    const { converter } = paged(blobs)
    const [plain, small] = [yield* open(), yield* open({ previewSize: 256 })]
    const ids = [
      yield* submit(plain, 1),
      yield* submit(small, 1),
      yield* submit(small, 1, { previewSize: 1024, previewFormat: "jpeg" })
    ]
    yield* (yield* open({ converter, previewSize: 512, previewFormat: "webp" })).work()
    const ended = yield* Effect.forEach(ids, plain.wait)
    expect(ended.map((document) => keysOf(document)[0])).toEqual([
      "preview/doc_1/v1/transform-v2-512px.webp",
      "preview/doc_2/v1/transform-v2-256px.webp",
      "preview/doc_3/v1/transform-v2.jpg"
    ])
    expect(yield* Effect.forEach(ids, (id) => download(plain, id, "preview"))).toEqual([
      "1 512 webp",
      "1 256 webp",
      "1 1024 jpeg"
    ])
  })

  test("carry over to a replacement, staged bytes take them, and bad ones are refused", function* ({ keys, open }) {
    const docflow = yield* open()
    for (const bad of [
      { pages: "9-2" },
      { pages: "0" },
      { pages: 3 },
      { previewSize: 1e6 },
      { previewFormat: "gif" }
    ]) {
      expect((yield* Effect.flip(submit(docflow, 1, bad))).message).toContain(`${Object.keys(bad)} must be`)
    }
    expect(keys("input/")).toEqual([])
    const { document } = yield* docflow.submit({ staged: yield* docflow.stage(upload()), pages: "all", text: false })
    const second = yield* docflow.replace(document.document, { ...upload(), previewSize: 64 })
    const third = yield* docflow.replace(document.document, { ...upload(), pages: "none" })
    expect(second.settings).toEqual({ pages: "all", text: false, previewSize: 64 })
    expect([document, second, third].map(({ stages }) => "pages" in stages)).toEqual([true, true, false])
  })

  test("text is an artifact and nothing else, unless it is turned off", function* ({ blobs, open }) {
    const text = () => Effect.succeed({ utf8: bytes("private\fwords"), truncated: true })
    const docflow = yield* open(paged(blobs, undefined, { text }))
    yield* docflow.work()
    const [kept, off] = [yield* complete(docflow, 2), yield* complete(docflow, 2, { text: false })]
    expect([keysOf(kept)[2], kept.warnings, keysOf(off).length]).toEqual([
      "metadata/doc_1/v1/transform-v1.txt",
      ["text_truncated"],
      2
    ])
    expect(Object.keys(kept.stages)).toEqual(["validate", "preview", "metadata", "finalize", "notify"])
    expect(yield* download(docflow, "doc_1", "text")).toBe("private\fwords")
    expect(JSON.parse(yield* download(docflow, "doc_1", "metadata")).pages).toBe(2)
    const stored = [
      yield* docflow.engine.get(kept.run),
      yield* docflow.history("doc_1"),
      yield* Stream.runCollect(docflow.eventLog)
    ]
    expect(JSON.stringify(stored)).not.toContain("private")
  })
})

it("groups hold each page once, and progress never says more than has been done", () => {
  for (const total of [1, 10, 11, 199, 201, 600, 10_001, 50_000]) {
    const groups = groupsOf(5, total)
    expect(groups.map(({ first }) => first)).toEqual([5, ...groups.slice(0, -1).map(({ last }) => last + 1)])
    expect([groups.at(-1).last, pagesIn(0, total), pagesIn(groups.length, total)]).toEqual([total + 4, 0, total])
    const sizes = groups.map(({ first, last }) => last - first + 1)
    expect([pagesIn(1, total), Math.max(...sizes) <= 500]).toEqual([Math.min(...sizes), true])
  }
})

describe.each(MEMORY_AND_SQL)("pages on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation)).live

  test("show progress, hold up finalize, and after a stop only the unfinished are made", function* ({ blobs, open }) {
    const [first, second] = [paged(blobs, (page) => (page === 26 ? Effect.never : undefined)), paged(blobs)]
    const docflow = yield* open({ converter: first.converter, previewSize: 64 })
    const worker = yield* docflow.work()
    const id = yield* submit(docflow, 35, { pages: "all" })
    const { stages } = yield* until(docflow.status(id), ({ stages }) => stages.pages.progress?.done === 25)
    expect([stages.pages, stages.finalize]).toMatchObject([
      { state: "running", progress: { total: 35 } },
      { state: "waiting" }
    ])
    yield* worker.stop

    const third = paged(blobs, (page) => (page === 30 ? Effect.never : undefined))
    const stopped = yield* (yield* open(third)).work()
    yield* eventually(() => third.converter.calls.length === 5)
    yield* stopped.stop
    yield* (yield* open({ converter: second.converter, previewSize: 900, previewFormat: "jpeg" })).work()
    expect((yield* docflow.wait(id)).stages.pages).toMatchObject({
      state: "succeeded",
      progress: { done: 35, total: 35 }
    })
    expect(second.rendered).toEqual([30, 31, 32, 33, 34, 35].map((page) => `${page}/35`))
    const { pages } = JSON.parse(yield* download(docflow, id, "manifest"))
    expect([pages.length, pages[34].key]).toEqual([35, "pages/doc_1/v1/transform-v2-64px/35.png"])
    expect([yield* download(docflow, id, "pages/35"), yield* download(docflow, id, pages[6].key)]).toEqual([
      "35 64 png",
      "7 64 png"
    ])
  })

  test("of a short document go ahead of a long one's that were queued first", function* ({ blobs, open }) {
    const gate = yield* Deferred.make<void>()
    const { converter, rendered } = paged(blobs, (page) => (page === 5 ? Deferred.await(gate) : undefined))
    const docflow = yield* open({ converter })
    yield* docflow.work({ queues: { ...docflow.concurrency, pages: 1 } })
    const long = yield* submit(docflow, 100, { pages: "all" })
    yield* eventually(() => rendered.includes("4/100"))
    expect((yield* complete(docflow, 2)).state).toBe("completed")
    const short = yield* submit(docflow, 3, { pages: "all" })
    yield* docflow.reaches(short, "pages", "queued")
    yield* Deferred.succeed(gate, undefined)
    yield* Effect.forEach([short, long], docflow.wait)
    expect(rendered.indexOf("3/3")).toBeLessThan(rendered.indexOf("31/100"))
  })
})

describe("pages", () => {
  const test = scenarios(Effect.flatMap(memoryDatabase, makeInstallation)).live

  test("are those of the range that exist and can be read", function* ({ blobs, open }) {
    const docflow = yield* open(paged(blobs, (page) => (page === 4 ? converterError("corrupt") : undefined)))
    yield* docflow.work()
    const [some, none] = [yield* complete(docflow, 5, { pages: "3-9" }), yield* complete(docflow, 5, { pages: "6-" })]
    expect([some, none]).toMatchObject([
      { state: "completed", warnings: ["pages_unreadable"] },
      { state: "completed", warnings: ["pages_out_of_range"] }
    ])
    expect(JSON.parse(yield* download(docflow, "doc_1", "manifest"))).toMatchObject({
      pages: [{ page: 3 }, { page: 5 }],
      unreadable: [4]
    })
    for (const name of ["pages/2", "pages/4", "pages/../x"]) {
      expect((yield* Effect.flip(download(docflow, "doc_1", name)))._tag).toBe("NotFound")
    }
    expect(yield* download(docflow, "doc_1", "pages/3")).toBe("3 1024 png")
    expect((yield* Effect.flip(download(docflow, "doc_2", "pages/doc_1/v1/transform-v2/3.png")))._tag).toBe("NotFound")
    expect(yield* complete(docflow, 50_001, { pages: "all" })).toMatchObject({ state: "failed", reason: "page_limit" })
  })

  test("by the ten thousand fetch the input twenty times, and leave the notification small", function* ({
    blobs,
    keys,
    open
  }) {
    let fetches = 0
    const localFile = (key) => Effect.tap(blobs.localFile(key), () => void fetches++)
    const docflow = yield* open({ ...paged(blobs), blobs: { ...blobs, localFile } })
    yield* docflow.work()
    const ended = yield* complete(docflow, 10_000, { pages: "all" })
    expect([ended.state, keys("pages/").length, fetches]).toEqual(["completed", 10_000, 3 + 20])
    expect(JSON.stringify([ended, yield* Stream.runCollect(docflow.eventLog)]).length).toBeLessThan(4000)
  })

  test("are not published from an input that has changed", function* ({ blobs, keys, open }) {
    let damaged = false
    const inspectLocal = () =>
      Effect.map(blobs.inspect(keys("input/")[0]), (info) => (damaged ? { ...info, digest: "other" } : info))
    const { converter } = paged(blobs, (page) => Effect.sync(() => (damaged = page === 3)))
    const docflow = yield* open({ converter, blobs: { ...blobs, inspectLocal } })
    yield* docflow.work()
    expect(yield* complete(docflow, 5, { pages: "all" })).toMatchObject({ state: "failed", reason: "input_damaged" })
    expect(keys("pages/")).toHaveLength(2)
  })
})

describe("a cancelled document", () => {
  const test = scenarios(Effect.flatMap(memoryDatabase, makeInstallation)).live

  test("has no page previews, though its manifest was made", function* ({ blobs, open }) {
    const docflow = yield* open({ converter: paged(blobs).converter })
    const id = yield* submit(docflow, 2, { pages: "all" })
    yield* docflow.work({ queues: { validation: 1, conversion: 1, metadata: 1, pages: 1 } })
    yield* docflow.reaches(id, "manifest", "succeeded")
    yield* docflow.cancel(id)
    expect(yield* Effect.flip(docflow.file(id, "pages/1"))).toMatchObject({ _tag: "NotFound" })
  })
})
