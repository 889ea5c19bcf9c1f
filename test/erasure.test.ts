import { createHash } from "node:crypto"
import { describe, expect } from "@effect/vitest"
import { Docflow, Job } from "docflow"
import { Effect, Fiber, Schema, Stream } from "effect"
import { MEMORY_AND_SQL, memoryDatabase, use } from "./support/backends.js"
import { upload } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"
import { MAINTENANCE, tagOf, withUpkeep } from "./support/upkeep.js"

const mail = Job.make("mail", { args: Schema.String, run: () => Effect.void })

describe.each(MEMORY_AND_SQL)("erasure on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), (database) => withUpkeep(database, { events: ["rejected"] })))
  const runsOf = ({ reader }, id) => reader.runs({ subject: { kind: "document", ids: [id] } })
  const eventsOf = ({ eventLog }) =>
    Effect.map(Stream.runCollect(eventLog), (all) => [...all].map(({ data }) => data.document))

  test("removes every version, event and export, and frees the key", function* ({ blobs, docflow, plant }) {
    yield* Effect.all([docflow.work({ queues: Docflow.QUEUES }), docflow.add(), docflow.idle()])
    const others = blobs.keys()
    yield* docflow.submit({ staged: yield* docflow.stage(upload("corrupt")), key: "k" })
    yield* Effect.all([
      docflow.idle(),
      docflow.replace("k", upload()),
      docflow.idle(),
      plant("dead-letters/doc_2/a.json")
    ])
    expect(yield* eventsOf(docflow)).toEqual(["doc_1", "doc_2", "doc_2"])

    docflow.link.loseReply(({ changes }) => changes.some(({ record }) => record?.kind === "document"))
    const { document } = yield* docflow.delete("k", { actor: "ops", message: "asked" })
    expect([document, blobs.keys(), yield* eventsOf(docflow), yield* runsOf(docflow, "doc_2")]).toEqual([
      "doc_2",
      others,
      ["doc_1"],
      []
    ])
    expect([yield* docflow.reader.records({ kind: "upload" }), docflow.link.repliesLost()]).toEqual([[], 1])
    expect((yield* docflow.actions()).actions).toMatchObject([{ action: "delete", target: "doc_2", actor: "ops" }])
    expect((yield* docflow.submit({ ...upload("other"), key: "k" })).created).toBe(true)
  })

  test("stops an attempt, and removes what it publishes afterwards", function* ({ advance, blobs, docflow, open }) {
    const [begun, go] = [yield* Effect.makeLatch(), yield* Effect.makeLatch()]
    const putArtifact = (...args) =>
      Effect.uninterruptible(Effect.zipRight(Effect.zipRight(begun.open, go.await), blobs.putArtifact(...args)))
    const id = yield* docflow.add()
    yield* (yield* open({ blobs: { ...blobs, putArtifact } })).work({ queues: { validation: 1, conversion: 1 } })
    yield* begun.await
    const { job, state } = yield* docflow.delete(id)
    expect([state, yield* tagOf(docflow.status(id)), (yield* docflow.list()).documents]).toEqual([
      "erasing",
      "NotFound",
      []
    ])
    yield* Effect.zipRight(go.open, docflow.work(MAINTENANCE))
    yield* until(Effect.zipRight(advance("2 seconds"), docflow.engine.get(job)), ({ run }) => run.state === "completed")
    expect([blobs.keys(), yield* runsOf(docflow, id), yield* eventsOf(docflow)]).toEqual([
      ["installation.json"],
      [],
      []
    ])
  })

  test("leaves nothing of a replacement that was still being read", function* ({ blobs, docflow }) {
    const id = yield* docflow.add()
    const { content, filename } = upload("new")
    const late = Stream.fromEffect(Effect.as(docflow.delete(id), content))
    expect(yield* tagOf(docflow.replace(id, { filename, content: late }))).toBe("NotFound")
    expect(blobs.keys()).toEqual(["installation.json"])
  })

  test("is not undone by a completion that stalled before its commit", function* ({ blobs, docflow, open }) {
    const [staged, slow] = [yield* docflow.stage(upload()), yield* open()]
    const stalled = yield* slow.link.stall(({ changes }) => changes[0].record?.kind === "document")
    const late = yield* Effect.fork(tagOf(slow.uploads.complete(staged.id)))
    yield* stalled.reached
    const { document } = yield* docflow.uploads.complete(staged.id)
    expect((yield* docflow.delete(document.document)).state).toBe("erased")
    yield* stalled.release
    expect([yield* late, (yield* docflow.list()).documents, blobs.keys()]).toEqual([
      "NotFound",
      [],
      ["installation.json"]
    ])
  })

  test("sweeps away a document that its submit has sent again", function* ({ advance, docflow, open }) {
    const slow = yield* open()
    slow.link.loseReply(({ changes }) => changes[0].record?.kind === "document")
    const resend = yield* slow.link.stall(() => slow.link.repliesLost() > 0)
    const late = yield* Effect.fork(slow.submit({ ...upload(), key: "k" }))
    yield* Effect.all([resend.reached, docflow.delete("k"), resend.release, late])
    yield* Effect.all([advance("1 day"), docflow.work(MAINTENANCE)])
    yield* until(docflow.reader.runs({ workflows: ["docflow.erase"], states: ["completed"] }), ({ length }) => length)
    expect([yield* tagOf(docflow.status("k")), yield* runsOf(docflow, "doc_1")]).toEqual(["NotFound", []])
  })

  test("of a tenant takes what had begun and commits afterwards", function* ({ advance, docflow, keys, open }) {
    const slow = yield* open()
    const stalled = yield* slow.link.stall(({ changes }) => changes[0].record?.kind === "document")
    const late = yield* Effect.fork(slow.submit({ ...upload(), tenant: "a" }))
    yield* Effect.all([stalled.reached, advance("1 second"), docflow.deleteTenant("a"), advance("1 second")])
    yield* Effect.all([stalled.release, late, docflow.submit({ ...upload(), tenant: "a", key: "new" })])
    yield* Effect.all([advance("1 minute"), docflow.work(MAINTENANCE)])
    yield* until(
      docflow.reader.runs({ workflows: ["docflow.erase-tenant"], states: ["completed"] }),
      ({ length }) => length
    )
    expect([(yield* docflow.list()).documents, keys("input/").length]).toMatchObject([[{ key: "new" }], 1])
  })

  test("of a tenant takes what was started while it was under way", function* ({ advance, docflow, open }) {
    const eraser = yield* open()
    yield* docflow.submit({ ...upload(), tenant: "a" })
    const stalled = yield* eraser.link.stall(({ changes }) => changes[0].record?.kind === "document")
    const erasing = yield* Effect.fork(eraser.deleteTenant("a"))
    yield* Effect.all([stalled.reached, advance("1 second"), docflow.engine.start(mail, "text", { tenant: "a" })])
    expect(yield* Effect.zipRight(stalled.release, erasing)).toMatchObject({ state: "erased", documents: 1, jobs: 1 })
    expect(yield* docflow.reader.runs({ tenant: "a" })).toEqual([])
  })

  test("is finished by a worker if its caller dies, and sweeps again a day later", function* (given) {
    const { advance, blobs, docflow, keys, open, plant } = given
    const [id, first] = [yield* docflow.add(), yield* docflow.work()]
    yield* Effect.zipRight(docflow.idle(), first.stop)
    const reached = yield* Effect.makeLatch()
    const doomed = yield* open({ blobs: { ...blobs, removeAll: () => Effect.zipRight(reached.open, Effect.never) } })
    const deleting = yield* Effect.fork(doomed.delete(id))
    yield* Effect.zipRight(reached.await, Fiber.interrupt(deleting))
    const second = yield* docflow.work(MAINTENANCE)
    yield* until(runsOf(docflow, id), ({ length }) => length === 0)
    expect(blobs.keys()).toEqual(["installation.json"])
    yield* docflow.engine.idle({ started: true })
    yield* Effect.all([second.stop, plant(`preview/${id}/v1/late.png`), advance("1 day"), docflow.work(MAINTENANCE)])
    yield* until(Effect.sync(() => keys("preview/").length === 0))
  })

  test("of a tenant takes its documents, uploads, jobs and tokens, and nobody else's", function* ({ blobs, docflow }) {
    const fill = (tenant: string) =>
      Effect.all([
        docflow.tokens.create({ name: tenant, roles: ["submit"], tenant }),
        docflow.submit({ ...upload(), tenant, key: "k" }),
        docflow.stage({ ...upload(), tenant }),
        docflow.engine.start(mail, "text", { tenant, key: "once" })
      ])
    yield* Effect.zipRight(fill("b"), docflow.tokens.create({ name: "ops", roles: ["operate"] }))
    const others = blobs.keys()
    const [{ secret }] = yield* fill("a")
    for (const tenant of [undefined, ""]) expect(yield* tagOf(docflow.deleteTenant(tenant))).toBe("InvalidInput")
    expect(yield* docflow.deleteTenant("a")).toEqual({
      tenant: "a",
      state: "erased",
      documents: 1,
      uploads: 1,
      jobs: 1,
      tokens: 1
    })
    expect(yield* tagOf(docflow.tokens.authenticate(secret))).toBe("Unauthorized")
    expect(yield* docflow.tokens.list).toMatchObject([{ name: "b" }, { name: "ops" }])
    expect([blobs.keys(), yield* docflow.reader.runs({ tenant: "a" })]).toEqual([others, []])
    for (const kind of ["document", "upload", "key:mail"]) {
      expect(yield* docflow.reader.records({ kind }), kind).toMatchObject([{ tenant: "b" }])
    }
  })

  test("of a tenant that is finished late leaves what came since", function* ({ advance, docflow, keys, storage }) {
    const tenant = docflow.forTenant("a")
    yield* Effect.all([tenant.stage(upload()), tenant.submit(upload())])
    storage.refusing = /./
    expect((yield* docflow.deleteTenant("a")).state).toBe("erasing")
    expect((yield* tenant.list()).documents).toEqual([])
    storage.refusing = undefined
    yield* Effect.all([advance("1 second"), tenant.submit({ ...upload(), key: "new" }), docflow.work(MAINTENANCE)])
    yield* until(
      Effect.zipRight(
        advance("2 seconds"),
        docflow.reader.runs({ workflows: ["docflow.erase-tenant"], states: ["completed"] })
      ),
      ({ length }) => length
    )
    expect([(yield* tenant.list()).documents, keys("input/").length]).toMatchObject([[{ key: "new" }], 1])
  })
})

describe("the later sweeps of a tenant's erasure", () => {
  const test = scenarios(Effect.flatMap(memoryDatabase, withUpkeep))
  const sweep = ({ advance, docflow }) =>
    Effect.zipRight(
      Effect.all([advance("1 minute"), docflow.work(MAINTENANCE)]),
      until(docflow.reader.runs({ workflows: ["docflow.erase-tenant"], states: ["completed"] }), ({ length }) => length)
    )

  test("leave later documents, though the eraser's clock is fast", function* (given) {
    const { advance, docflow, open } = given
    const clock = yield* Effect.clock
    const fast = Object.create(clock, { unsafeCurrentTimeMillis: { value: () => 3_600_000 } })
    const eraser = yield* Effect.withClock(open(), fast)
    yield* Effect.all([eraser.deleteTenant("a"), advance("1 second"), docflow.submit({ ...upload(), tenant: "a" })])
    yield* sweep(given)
    expect((yield* docflow.list()).documents).toHaveLength(1)
  })

  test("leave the exported dead letters of later jobs only", function* (given) {
    const { advance, docflow, keys, plant } = given
    const folder = `dead-letters/jobs-${createHash("sha256").update("a").digest("hex")}/`
    const exported = () => `${folder}${docflow.engine.newId()}-2.json`
    const earlier = exported()
    yield* Effect.all([docflow.deleteTenant("a"), advance("1 second")])
    const later = exported()
    yield* Effect.all([plant(earlier), plant(later), sweep(given)])
    expect(keys(folder)).toEqual([later])
  })
})
