import { createHash } from "node:crypto"
import { describe, expect } from "@effect/vitest"
import { S3Blobs } from "docflow/node"
import { PgTransaction } from "docflow/store-pg"
import { Effect, Fiber, Logger, Stream, TestClock } from "effect"
import pg from "pg"
import { memoryDatabase, use } from "./support/backends.js"
import { bytes, makeInstallation, upload } from "./support/installation.js"
import { hasPostgres } from "./support/postgres.js"
import { hasS3, scratchPrefix } from "./support/s3.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"
import { MAINTENANCE, tagOf, textOf, withUpkeep } from "./support/upkeep.js"

const digestOf = (text: string) => `sha256:${createHash("sha256").update(text).digest("hex")}`
const filename = "lease.pdf"

const written = Effect.fnUntraced(function* ({ uploads }, request = {}, text = "a lease") {
  const { id } = yield* uploads.create({ filename, ...request })
  yield* uploads.write(id, { content: bytes(text) })
  return id
})

describe("an upload session", () => {
  const test = scenarios(Effect.flatMap(memoryDatabase, withUpkeep))

  test("is signed, uploading and then one document", function* ({ docflow, keys }) {
    const { uploads } = docflow
    const session = yield* uploads.create({ filename, key: "k", ref: "r", bytes: 7, digest: digestOf("a lease") })
    const { id } = session
    expect(session).toMatchObject({ state: "signed", expiresAt: "1970-01-01T01:00:00.000Z" })
    expect((yield* Effect.flip(uploads.complete(id))).message).toContain("no bytes yet")
    expect((yield* uploads.write(id, { content: bytes("a lease") })).state).toBe("uploading")
    docflow.link.loseReply(() => true)
    const document = { document: "doc_1", key: "k", ref: "r", filename, state: "queued" }
    expect(yield* uploads.complete(id)).toMatchObject({ created: true, document })
    expect(yield* uploads.complete(id)).toMatchObject({ created: false, document })
    expect(yield* uploads.show(id)).toMatchObject({ state: "completed", document: "doc_1" })
    expect([yield* tagOf(uploads.abort(id)), yield* tagOf(uploads.write(id, upload()))]).toEqual([
      "NotAllowed",
      "NotAllowed"
    ])
    expect([yield* textOf(docflow.download("k", "input")), keys("input/").length]).toEqual(["a lease", 1])
  })

  test("can be written again after a short write, and not after a whole one", function* ({ docflow: { uploads } }) {
    const { id } = yield* uploads.create({ filename, bytes: 7 })
    for (const text of ["a lea", "a long lease"])
      expect(yield* tagOf(uploads.write(id, upload(text)))).toBe("InvalidInput")
    yield* uploads.write(id, upload())
    expect((yield* Effect.flip(uploads.write(id, upload("another")))).message).toContain("already has its bytes")
    expect((yield* uploads.complete(id)).document.input.digest).toBe(digestOf("a lease"))
  })

  test("fails for good if its bytes are not those declared", function* ({ docflow }) {
    for (const [request, completion, reason] of [
      [{ digest: digestOf("other") }, {}, "digest_mismatch"],
      [{}, { bytes: 8 }, "size_mismatch"]
    ]) {
      const id = yield* written(docflow, request)
      expect(yield* tagOf(docflow.uploads.complete(id, completion))).toBe("InvalidInput")
      expect(yield* docflow.uploads.show(id)).toMatchObject({ state: "failed", reason })
      expect(yield* tagOf(docflow.uploads.complete(id))).toBe("NotAllowed")
    }
    expect((yield* docflow.list()).documents).toEqual([])
  })

  test("refuses a bad request, and another tenant", function* ({ docflow }) {
    const bad = [{ filename: "" }, { bytes: -1 }, { digest: "abc" }, { ttl: "8 days" }, { ttl: "soon" }, { key: "" }]
    for (const request of bad)
      expect(yield* tagOf(docflow.uploads.create({ filename, ...request }))).toBe("InvalidInput")
    expect(yield* tagOf(docflow.uploads.create({ filename, bytes: 2 ** 31 }))).toBe("TooLarge")
    const id = yield* written(docflow.forTenant("a"), { tenant: "b" })
    const { abort, complete, show, sign, write } = docflow.forTenant("b").uploads
    for (const call of [show(id), sign(id), write(id, upload()), complete(id), abort(id)]) {
      expect(yield* tagOf(call)).toBe("NotFound")
    }
    expect((yield* docflow.uploads.complete(id)).document.tenant).toBe("a")
  })

  test("completes as the document that has its key, and keeps no second copy", function* ({ docflow, keys }) {
    yield* docflow.submit({ ...upload(), key: "k" })
    const [same, other] = [yield* written(docflow, { key: "k" }), yield* written(docflow, { key: "k" }, "other")]
    for (const _ of [1, 2]) {
      expect(yield* docflow.uploads.complete(same)).toMatchObject({ created: false, document: { document: "doc_1" } })
    }
    expect([yield* tagOf(docflow.uploads.complete(other)), keys("input/").length]).toEqual(["KeyConflict", 2])
    expect((yield* docflow.uploads.complete(other, { key: "free" })).created).toBe(true)
  })

  test("copies what a signed URL wrote, so a later write there changes nothing", function* ({ docflow, keys, plant }) {
    const { id } = yield* docflow.uploads.create({ filename })
    const { url } = yield* docflow.uploads.sign(id)
    yield* plant(url, "a lease")
    yield* docflow.uploads.complete(id)
    expect(keys("upload/")).toEqual([])
    yield* plant(url, "swapped")
    expect(yield* textOf(docflow.download("doc_1", "input"))).toBe("a lease")
  })

  test("fails if a signed URL wrote too much", function* ({ blobs, docflow, open, plant }) {
    const { id } = yield* docflow.uploads.create({ filename })
    yield* plant((yield* docflow.uploads.sign(id)).url, "a lease")
    expect(yield* tagOf((yield* open({ blobs, maxInputBytes: 6 })).uploads.complete(id))).toBe("TooLarge")
    expect(yield* docflow.uploads.show(id)).toMatchObject({ state: "failed", reason: "too_large" })
  })

  test("that is aborted during its write keeps no bytes", function* ({ docflow: { uploads }, keys }) {
    const { id } = yield* uploads.create({ filename })
    const content = Stream.fromEffect(Effect.as(uploads.abort(id), bytes("a lease")))
    expect((yield* Effect.flip(uploads.write(id, { content }))).message).toContain("was aborted")
    expect([(yield* uploads.abort(id)).state, keys("input/")]).toEqual(["aborted", []])
  })

  test("that completes during its abort is not on record as aborted", function* ({ docflow, open }) {
    const [id, slow] = [yield* written(docflow), yield* open()]
    const stalled = yield* slow.link.stall(({ changes }) => changes[0].record?.kind === "upload")
    const aborting = yield* Effect.fork(tagOf(slow.uploads.abort(id, { actor: "ann" })))
    yield* Effect.all([stalled.reached, docflow.uploads.complete(id), stalled.release])
    expect(yield* aborting).toBe("NotAllowed")
    expect((yield* docflow.actions()).actions).toMatchObject([{ action: "upload abort", unfinished: true }])
  })

  test("cannot complete after its deadline, though no sweep has run", function* ({ docflow }) {
    const [id, staged] = [yield* written(docflow), yield* docflow.stage(upload())]
    yield* TestClock.adjust("1 hour")
    expect((yield* Effect.flip(docflow.uploads.complete(id))).message).toContain("expired")
    expect((yield* Effect.flip(docflow.submit({ staged }))).message).toContain("expired")
    expect((yield* docflow.uploads.show(id)).state).toBe("expired")
  })
})

describe("the sweeps", () => {
  const test = scenarios(Effect.flatMap(memoryDatabase, withUpkeep))

  test("are scheduled by default, and leave only what is in use", function* ({ advance, docflow, keys }) {
    const [abandoned, done] = [yield* written(docflow), yield* written(docflow)]
    const lasting = yield* written(docflow, { ttl: "2 days" })
    yield* docflow.stage(upload())
    yield* docflow.uploads.complete(done)
    yield* docflow.work({ ...MAINTENANCE, maintenance: undefined })
    yield* until(docflow.cron.list, (all) => all.length === docflow.maintenance.cron.length)
    yield* advance("68 minutes")
    yield* until(docflow.uploads.show(abandoned).pipe(Effect.option), (found) => found.value?.state !== "uploading")
    yield* advance("10 minutes")
    yield* until(docflow.reader.records({ kind: "upload" }), ({ length }) => length === 2)
    expect(
      keys("input/")
        .map((key) => key.split("/")[2])
        .sort()
    ).toEqual([done, lasting])
  })

  test("work through pages, log what they did, and do nothing twice", function* ({ docflow, pass }) {
    const logs = []
    const logger = Logger.make(
      ({ annotations, message }) => void logs.push([`${message}`, Object.fromEntries(annotations)])
    )
    const [first] = yield* Effect.replicateEffect(docflow.uploads.create({ filename }), 205)
    yield* TestClock.adjust("1 hour")
    yield* Effect.provide(docflow.work(MAINTENANCE), Logger.add(logger))
    const counts = { sessionsFound: 205, sessionsAborted: 205, errors: 0 }
    expect(yield* pass("expire-uploads")).toEqual(counts)
    expect(logs).toContainEqual(["docflow.expire-uploads.completed", expect.objectContaining(counts)])
    expect(logs).toContainEqual([
      "docflow.upload.expired",
      expect.objectContaining({ upload: first.id, from: "signed" })
    ])
    expect((yield* pass("expire-uploads")).sessionsFound).toBe(0)
    expect([(yield* pass("purge-uploads")).sessionsDeleted, (yield* pass("purge-uploads")).sessionsFound]).toEqual([
      205, 0
    ])
  })

  test("keep the row whose bytes cannot be removed, and try again", function* (given) {
    const { advance, docflow, keys, logs, pass, start, storage } = given
    const [stuck, other] = [yield* written(docflow), yield* written(docflow)]
    yield* TestClock.adjust("1 hour")
    yield* docflow.work(MAINTENANCE)
    yield* pass("expire-uploads")
    storage.refusing = new RegExp(stuck)
    const run = yield* start("purge-uploads")
    yield* until(docflow.jobs.show(run), ({ state }) => state === "retrying")
    expect([(yield* docflow.uploads.show(stuck)).state, yield* tagOf(docflow.uploads.show(other))]).toEqual([
      "expired",
      "NotFound"
    ])
    expect(logs).toContain("ERROR docflow.purge-uploads.failed")
    storage.refusing = undefined
    yield* advance("2 seconds")
    yield* docflow.engine.wait(run)
    expect([yield* tagOf(docflow.uploads.show(stuck)), keys("input/")]).toEqual(["NotFound", []])
  })

  test("come back for what a signed URL wrote after them", function* ({ advance, docflow, keys, pass, plant }) {
    const { id } = yield* docflow.uploads.create({ filename })
    const { url } = yield* docflow.uploads.sign(id)
    yield* docflow.uploads.abort(id)
    const worker = yield* docflow.work(MAINTENANCE)
    yield* Effect.all([pass("purge-uploads"), plant(url), worker.stop, advance("25 hours"), docflow.work(MAINTENANCE)])
    yield* docflow.engine.wait(id)
    expect(keys("upload/")).toEqual([])
  })

  test("leave a tombstone that is not listed among jobs, and is pruned", function* ({ advance, docflow }) {
    const { id } = yield* docflow.uploads.create({ filename })
    yield* docflow.uploads.abort(id)
    expect((yield* docflow.jobs.list()).jobs).toEqual([])
    expect((yield* docflow.jobs.list({ name: "docflow.upload-tombstone" })).jobs).toMatchObject([{ id }])
    yield* advance("25 hours")
    const worker = yield* docflow.work(MAINTENANCE)
    yield* Effect.all([docflow.engine.wait(id), worker.stop, advance("29 days")])
    expect(yield* docflow.link.store.prune(10)).toBe(0)
    yield* Effect.zipRight(advance("2 days"), docflow.link.store.prune(10))
    expect(yield* docflow.reader.runs({})).toEqual([])
  })

  test("forget a completed session after a day, and not its input", function* ({ docflow, pass }) {
    const id = yield* written(docflow)
    yield* Effect.all([docflow.uploads.complete(id), TestClock.adjust("25 hours"), docflow.work(MAINTENANCE)])
    expect([(yield* pass("expire-uploads")).sessionsFound, (yield* pass("purge-uploads")).sessionsDeleted]).toEqual([
      0, 1
    ])
    expect(yield* textOf(docflow.download("doc_1", "input"))).toBe("a lease")
  })
})

describe.skipIf(!hasS3)("on S3", () => {
  scenarios(Effect.flatMap(memoryDatabase, makeInstallation)).live(
    "a signed URL takes the bytes",
    function* ({ open }) {
      const bucket = scratchPrefix()
      const docflow = yield* open({ blobs: yield* S3Blobs.make({ url: bucket.url }) })
      const { id } = yield* docflow.uploads.create({ filename, bytes: 7, digest: digestOf("a lease") })
      const { url, ...request } = yield* docflow.uploads.sign(id)
      const send = (body: string) => Effect.promise(() => fetch(url, { ...request, body }))
      expect((yield* send("a lease")).ok).toBe(true)
      yield* Effect.zipRight(docflow.uploads.complete(id), send("swapped"))
      expect(yield* textOf(docflow.download("doc_1", "input"))).toBe("a lease")
      yield* docflow.delete("doc_1")
      expect(yield* Effect.promise(bucket.keys)).toEqual(["installation.json"])
    }
  )
})

describe.skipIf(!hasPostgres)("on Postgres, a sweep", () => {
  const test = scenarios(Effect.flatMap(use.postgres(), withUpkeep))

  const begin = Effect.fnUntraced(function* ({ options }) {
    const client = yield* Effect.acquireRelease(
      Effect.sync(() => new pg.Client({ connectionString: options.url })),
      (each) => Effect.promise(() => each.end())
    )
    const send = (sql: string) => Effect.promise(() => client.query(sql))
    yield* Effect.zipRight(
      Effect.promise(() => client.connect()),
      send("begin")
    )
    return { send, within: PgTransaction.within((sql, params) => client.query(sql, params)) }
  })

  for (const ending of ["commit", "rollback"]) {
    test(`leaves what an open transaction has submitted, until its ${ending}`, function* ({ database, docflow, keys }) {
      const id = yield* written(docflow)
      const { send, within } = yield* begin(database)
      yield* within(Effect.all([docflow.uploads.complete(id), docflow.submit(upload())]))
      yield* TestClock.adjust("2 hours")
      expect(yield* docflow.cleanup({ apply: true })).toMatchObject({ totals: [], spared: 2, errors: 0 })
      expect((yield* Effect.flip(docflow.uploads.abort(id))).message).toContain("being completed")
      yield* send(ending)
      yield* docflow.cleanup({ apply: true })
      const kept = ending === "commit" ? 2 : 0
      expect([(yield* docflow.list()).documents.length, keys("input/").length]).toEqual([kept, kept])
    })
  }

  test("or an erasure is not undone by a completion with an older snapshot", function* ({ database, docflow, open }) {
    const [id, { send, within }] = [yield* written(docflow), yield* begin(database)]
    yield* send("set transaction isolation level repeatable read; select 1")
    yield* docflow.delete((yield* docflow.uploads.complete(id)).document.document)
    const outcome = yield* tagOf(within(docflow.uploads.complete(id)))
    yield* send("commit")
    expect([outcome, (yield* docflow.list()).documents]).toEqual(["StoreError", []])

    // What such a transaction does hold keeps no application from changing the plan.
    yield* send("begin isolation level repeatable read")
    yield* within(docflow.submit(upload()))
    yield* open({ retry: { preview: { maxAttempts: 1 } } })
    yield* send("commit")
    expect((yield* docflow.list()).documents).toHaveLength(1)
  })

  test("that gets in before a stalled completion makes it fail", function* ({ docflow, keys, open }) {
    const [id, stalled] = [yield* written(docflow), yield* open()]
    const sending = yield* Effect.makeLatch()
    const { commit } = stalled.link.store
    stalled.link.freeze()
    stalled.link.store.commit = (changes) => Effect.zipRight(sending.open, commit(changes))
    const completing = yield* Effect.fork(tagOf(stalled.uploads.complete(id)))
    yield* Effect.all([sending.await, TestClock.adjust("1 hour"), docflow.cleanup({ apply: true })])
    stalled.link.mend()
    expect([yield* Fiber.join(completing), (yield* docflow.list()).documents, keys("input/")]).toEqual([
      "NotFound",
      [],
      []
    ])
  })

  test("and completions at the same moment each win whole or lose whole", function* ({ docflow, keys, open, pass }) {
    const ids = yield* Effect.replicateEffect(written(docflow), 30)
    const racer = yield* open()
    let waiting = 0
    const [go, { commit }, { now }] = [yield* Effect.makeLatch(), racer.link.store, racer.reader]
    // Every completion passes its deadline check, and then commits while the sweep runs.
    racer.reader.now = Effect.tap(now, () => void waiting++)
    racer.link.store.commit = (changes) => go.whenOpen(commit(changes))
    const outcomes = yield* Effect.fork(
      Effect.forEach(ids.toReversed(), (id) => tagOf(racer.uploads.complete(id)), { concurrency: "unbounded" })
    )
    yield* until(Effect.sync(() => waiting === ids.length))
    yield* Effect.all([TestClock.adjust("1 hour"), docflow.work(MAINTENANCE)])
    const firstExpired = until(docflow.uploads.show(ids[0]), ({ state }) => state === "expired")
    const [{ sessionsAborted }] = yield* Effect.all([pass("expire-uploads"), Effect.zipRight(firstExpired, go.open)], {
      concurrency: 2
    })
    const won = (yield* Fiber.join(outcomes)).filter((tag) => tag !== "NotAllowed")
    yield* pass("purge-uploads")
    const { documents } = yield* docflow.list()
    expect(won).toEqual(Array(30 - sessionsAborted).fill("succeeded"))
    expect(
      keys("input/")
        .map((key) => key.split("/")[2])
        .sort()
    ).toEqual(documents.map(({ run }) => run).sort())
    expect(documents).toHaveLength(won.length)
  })
})
