import { describe, expect } from "@effect/vitest"
import { Blobs } from "docflow"
import { Effect, Fiber, TestClock } from "effect"
import { MEMORY_AND_SQL, memoryDatabase, use } from "./support/backends.js"
import { converterError, upload } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"
import { MAINTENANCE, tagOf, textOf, withUpkeep } from "./support/upkeep.js"

const test = scenarios(Effect.flatMap(memoryDatabase, withUpkeep))
const UNTIL_PREVIEW = { queues: { validation: 1, conversion: 1 } }
const found = ({ items }) => items.map(({ kind, target }) => `${kind} ${target}`).sort()

/** A document that has its preview, and waits for the rest. */
const previewed = Effect.fnUntraced(function* (docflow) {
  const [id, worker] = [yield* docflow.add(), yield* docflow.work(UNTIL_PREVIEW)]
  yield* Effect.zipRight(docflow.reaches(id, "preview", "succeeded"), worker.stop)
  return id
})

describe("a cancelled document", () => {
  test("loses its artifacts, whoever cancelled it, and keeps its input", function* ({ docflow, keys, open, plant }) {
    const id = yield* previewed(docflow)
    const { artifacts, run } = yield* docflow.status(id)
    expect(artifacts).toMatchObject([{ retention: "kept" }])
    yield* Effect.all([plant(`metadata/${id}/v1/uncommitted.json`), docflow.engine.cancel(run)])
    expect((yield* docflow.status(id)).artifacts).toMatchObject([{ retention: "removing" }])
    yield* Effect.zipRight((yield* open()).work(), docflow.idle())
    expect((yield* docflow.status(id)).artifacts).toMatchObject([{ retention: "removed" }])
    expect([keys("preview/"), keys("metadata/"), yield* textOf(docflow.download(id, "input"))]).toEqual([
      [],
      [],
      "a lease"
    ])
    expect((yield* Effect.flip(docflow.file(id, "preview"))).message).toContain("cancelled")
  })

  test("is swept again for an attempt that published late", function* ({ docflow, keys, pass, plant }) {
    const id = yield* previewed(docflow)
    yield* Effect.all([
      docflow.cancel(id),
      docflow.work(),
      docflow.idle(),
      docflow.replace(id, upload("new")),
      docflow.wait(id)
    ])
    yield* Effect.zipRight(plant(`preview/${id}/v1/late.png`), pass("retention"))
    expect(keys("preview/")).toEqual([expect.stringContaining("/v2/")])
  })
})

describe.each(MEMORY_AND_SQL)("retention on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), withUpkeep))

  test("removes nothing without a policy, and then only what that gives up", function* (given) {
    const { blobs, converter, docflow, keys, open, pass } = given
    const replaced = yield* previewed(docflow)
    yield* docflow.replace(replaced, upload("new"))
    const worker = yield* docflow.work()
    yield* Effect.all([docflow.wait(yield* docflow.add("corrupt")), docflow.idle(), worker.stop])
    const limited = yield* open({ converter: converter({ preview: () => converterError("memory_limit") }) })
    const [failed, other] = [yield* docflow.add(), yield* limited.work()]
    yield* Effect.all([
      docflow.wait(failed),
      docflow.idle(),
      other.stop,
      TestClock.adjust("40 days"),
      docflow.work(MAINTENANCE)
    ])
    const before = blobs.keys()
    yield* Effect.zipRight(pass("retention"), docflow.cleanup({ apply: true }))
    expect(blobs.keys()).toEqual(before)

    expect(yield* docflow.retention.set({ replaced: "30 days", documents: "50 days" })).toEqual(
      yield* docflow.retention.get
    )
    expect(found(yield* docflow.cleanup())).toEqual([`replaced_version ${replaced}`])
    expect(yield* pass("retention")).toEqual({ replaced_version: 1, errors: 0 })
    expect([keys(`preview/${replaced}/`), keys("input/").length]).toEqual([[expect.stringContaining("/v2/")], 3])
    expect([found(yield* docflow.cleanup()), yield* textOf(docflow.download(replaced, "input"))]).toEqual([[], "new"])

    yield* docflow.retention.set({ documents: "40 days" }, { actor: "ops" })
    expect(yield* pass("retention")).toEqual({ expired_document: 2, errors: 0 })
    expect((yield* docflow.list()).documents).toMatchObject([{ document: failed, state: "failed" }])
  })
})

describe("cleanup", () => {
  test("refuses a period that would be read as none", function* ({ docflow }) {
    for (const documents of [-1, Number.NaN, "-3 days", "30d", null]) {
      expect(yield* tagOf(docflow.cleanup({ apply: true, keep: { documents } })), `${documents}`).toBe("InvalidInput")
    }
  })

  test("previews orphans, and removes just those", function* ({ blobs, docflow, plant }) {
    const worker = yield* docflow.work()
    const [done, rejected] = [yield* docflow.add(), yield* docflow.add("corrupt")]
    yield* Effect.all([docflow.idle(), worker.stop, docflow.stage({ ...upload(), ttl: "1 day" })])
    const queued = yield* docflow.add()
    const strays = [`preview/${done}/v1/old.png`, `preview/${rejected}/v1/a.png`, "preview/doc_99/v1/a.png"]
    yield* Effect.forEach([`preview/${queued}/v1/a.png`, "notes/mine.txt", "dead-letters/doc_99/a.json"], (key) =>
      plant(key)
    )
    yield* Effect.all([plant("input/ad/dead"), TestClock.adjust("1 hour"), plant("input/ng/young")])
    const kept = blobs.keys().filter((key) => key !== "input/ad/dead")
    yield* Effect.forEach(strays, (key) => plant(key))

    const expected = [...strays.map((key) => `orphan_artifact ${key}`), "orphan_input input/ad/dead"]
    expect([found(yield* docflow.cleanup()), blobs.keys().length]).toEqual([expected, kept.length + 4])
    const report = yield* docflow.cleanup({ apply: true, actor: "ops", message: "disk" })
    expect([found(report), blobs.keys()]).toEqual([expected, kept])
    expect(report.totals).toContainEqual({ kind: "orphan_artifact", count: 3, bytes: 15 })
    expect((yield* docflow.actions()).actions).toMatchObject([{ action: "cleanup", actor: "ops", message: "disk" }])
  })

  test("leaves what a running attempt has published and not yet committed", function* ({ blobs, docflow, keys, open }) {
    const go = yield* Effect.makeLatch()
    const slow = yield* open({
      blobs: { ...blobs, putArtifact: (...args) => Effect.zipLeft(blobs.putArtifact(...args), go.await) }
    })
    const id = yield* docflow.add()
    yield* Effect.zipRight(slow.work(), until(Effect.sync(() => keys("preview/").length)))
    expect((yield* docflow.cleanup({ apply: true, olderThan: 0 })).totals).toEqual([])
    yield* Effect.zipRight(go.open, docflow.wait(id))
    expect(yield* textOf(docflow.download(id, "preview"))).toBe("picture of a lease")
  })

  test("keeps a rebuild from starting while it removes a file, and then keeps what that makes", function* (given) {
    const { blobs, converter, docflow, keys, open, plant } = given
    const [id, first] = [yield* docflow.add(), yield* docflow.work()]
    yield* Effect.all([docflow.idle(), first.stop, plant(`preview/${id}/v1/old.png`)])
    const base = converter()
    const newer = yield* open({ converter: { ...base, transforms: { ...base.transforms, preview: "newer" } } })
    const seen = []
    const remove = (key) =>
      Effect.zipRight(
        Effect.tap(newer.reprocess(), (summary) => void seen.push(summary.skipped)),
        blobs.remove(key)
      )
    yield* (yield* open({ blobs: { ...blobs, remove } })).cleanup({ apply: true })
    expect([seen, (yield* newer.reprocess()).started]).toEqual([[{ busy: 1 }], 1])
    yield* Effect.zipRight(newer.work(), docflow.idle([id]))
    expect([found(yield* docflow.cleanup()), keys("preview/").length]).toEqual([[], 2])
    yield* docflow.delete(id)
    expect(blobs.keys()).toEqual(["installation.json"])
  })

  test("keeps a rebuild from starting though a second pass has finished", function* (given) {
    const { blobs, converter, docflow, open, plant } = given
    const [id, first] = [yield* docflow.add(), yield* docflow.work()]
    yield* Effect.all([docflow.idle(), first.stop, plant(`preview/${id}/v1/old.png`)])
    const base = converter()
    const newer = yield* open({ converter: { ...base, transforms: { ...base.transforms, preview: "newer" } } })
    const seen = []
    const remove = () =>
      Effect.map(Effect.zipRight(docflow.cleanup({ apply: true }), newer.reprocess()), ({ skipped }) =>
        seen.push(skipped)
      )
    yield* (yield* open({ blobs: { ...blobs, remove } })).cleanup({ apply: true })
    yield* TestClock.adjust("11 minutes")
    expect([seen, (yield* newer.reprocess()).started]).toEqual([[{ busy: 1 }], 1])
  })

  test("is on record though it fails after erasing a document", function* ({ blobs, docflow, open }) {
    yield* docflow.cancel(yield* docflow.add())
    const sweep = () => new Blobs.BlobError({ reason: "blobs_unavailable", message: "down" })
    const { cleanup } = yield* open({ blobs: { ...blobs, sweep } })
    expect(yield* tagOf(cleanup({ apply: true, keep: { documents: 0 }, actor: "ops" }))).toBe("BlobError")
    expect([(yield* docflow.list()).documents, (yield* docflow.actions()).actions]).toMatchObject([
      [],
      [{ action: "cleanup", actor: "ops", details: { documentsMs: 0 }, unfinished: true }]
    ])
  })

  test("makes a submit or replace fail that wakes after its input was taken", function* ({ docflow, keys, open }) {
    const [id, frozen] = [yield* docflow.add(), yield* open()]
    frozen.link.freeze()
    const calls = [frozen.submit(upload()), frozen.replace(id, upload())].map(Effect.flip)
    const waking = yield* Effect.fork(Effect.all(calls, { concurrency: 2 }))
    yield* until(Effect.sync(() => keys("input/").length === 3))
    yield* docflow.cleanup({ apply: true, olderThan: 0 })
    frozen.link.mend()
    expect(yield* Fiber.join(waking)).toMatchObject([{ reason: "blob_missing" }, { reason: "blob_missing" }])
    expect([(yield* docflow.list()).documents, keys("input/").length]).toMatchObject([[{ inputVersion: 1 }], 1])
  })
})
