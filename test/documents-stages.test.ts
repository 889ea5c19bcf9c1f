import { describe, expect, it } from "@effect/vitest"
import { Discard, Retry, Stages } from "docflow"
import { Context, Effect, Schema } from "effect"
import { MEMORY_AND_SQL, memoryDatabase, use } from "./support/backends.js"
import { bytes, makeInstallation, upload, webhook } from "./support/installation.js"
import { scenarios } from "./support/scenario.js"
import { textOf } from "./support/upkeep.js"

const idle = { run: () => Effect.void }

const scanning = (version?: number) =>
  Stages.make({ version }).stage("scan", {
    before: "validate",
    output: Schema.Struct({ at: Schema.Date }),
    run: ({ read }) =>
      Effect.flatMap(textOf(read()), (text) =>
        text.includes("virus")
          ? new Discard({ fault: "input", reason: "infected", message: "It has a virus." })
          : Effect.succeed({ at: new Date(0) })
      )
  })

describe("a definition", () => {
  const base = scanning().stage("ocr", idle)
  it.each([
    ["ocr", {}, "that name is taken"],
    ["OCR", {}, "that name is taken"],
    ["preview", {}, "that name is taken"],
    ["input", {}, "that name is taken"],
    ["installation.json", {}, "a name is a letter"],
    ["late", { after: ["later"] }, "later, which is not defined before it"],
    ["self", { after: ["self"] }, "self, which is not defined before it"],
    ["last", { after: ["finalize"] }, "would be a cycle"],
    ["gate", { before: "validate", after: ["validate"] }, "would be a cycle"],
    ["gate", { before: "validate", after: ["ocr"] }, "would be a cycle"],
    ["early", { before: "preview" }, "only come before validate"],
    ["odd", { transform: "../v1" }, "a transform is"],
    ["never", { retry: { maxAttempts: 0 } }, "maxAttempts"]
  ])("of %s with %j is refused", (name, options, message) => {
    expect(() => base.stage(name, { ...idle, ...options })).toThrow(message)
  })

  it("cannot have the stock plan's version", () => {
    expect(() => Stages.make({ version: 0 })).toThrow("from 1")
  })
})

describe.each(MEMORY_AND_SQL)("on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), makeInstallation))

  test("finalize waits for custom stages, whose outputs and artifacts reach the webhook", function* (given) {
    const go = yield* Effect.makeLatch()
    const stages = scanning().stage("ocr", {
      after: ["scan", "preview", "metadata"],
      transform: "ocr-2",
      output: Schema.Array(Schema.Unknown),
      run: Effect.fnUntraced(function* ({ localFile, publish, read, results }) {
        yield* go.await
        yield* publish("text.txt", textOf(read("preview")))
        yield* publish("copy.bin", Effect.map(localFile(), given.blobs.readLocalFile))
        return [results.scan.at.getTime(), results.validate.mediaType, results.metadata.metadata.title]
      })
    })
    const { bodies, notifier } = yield* webhook()
    const docflow = yield* given.open({ stages, notifier })
    const id = yield* docflow.add()
    yield* docflow.work()
    expect((yield* docflow.reaches(id, "ocr", "running")).stages.finalize.state).toBe("waiting")
    yield* go.open

    const document = yield* docflow.wait(id)
    expect(Object.keys(document.stages).join()).toBe("scan,validate,preview,metadata,ocr,finalize,notify")
    expect(document.outputs).toEqual({
      scan: { at: "1970-01-01T00:00:00.000Z" },
      ocr: [0, "application/pdf", "a lease"]
    })
    expect(document.artifacts.slice(2)).toMatchObject([
      { stage: "ocr", name: "copy.bin", key: "ocr/doc_1/v1/ocr-2/copy.bin", bytes: 7 },
      { stage: "ocr", name: "text.txt", key: "ocr/doc_1/v1/ocr-2/text.txt" }
    ])
    expect(bodies().map(({ data }) => [data.outputs, data.artifacts])).toEqual([[document.outputs, document.artifacts]])
    const stock = yield* given.open()
    expect(yield* stock.status(id)).toEqual(document)
    expect(yield* textOf(stock.download(id, "ocr/text.txt"))).toBe("picture of a lease")
    expect((yield* Effect.flip(stock.file(id, "ocr"))).message).toContain("ocr/copy.bin, ocr/text.txt")
  })

  test("nothing parses or serves the bytes that a stage before validate rejects", function* (given) {
    const converter = given.converter()
    let later = 0
    const stages = scanning()
      .stage("open", { before: "validate", ...idle })
      .stage("after", { after: ["open"], run: () => Effect.sync(() => void later++) })
    const [docflow, stock] = [yield* given.open({ stages, converter }), yield* given.open()]
    const id = yield* docflow.add("a virus")
    const refusal = Effect.flip(textOf(stock.download(id, "input")))
    expect(yield* refusal).toMatchObject({ _tag: "NotAllowed", message: expect.stringContaining("passed scan") })
    const opener = yield* docflow.work({ queues: { open: 1, after: 1, validation: 1 } })
    yield* docflow.reaches(id, "open", "succeeded")
    yield* opener.stop
    yield* docflow.work()

    expect(yield* docflow.wait(id)).toMatchObject({ state: "rejected", reason: "infected", message: "It has a virus." })
    expect([converter.calls.validate, later, (yield* refusal)._tag]).toEqual([0, 0, "NotAllowed"])
    yield* stock.replace(id, upload("clean"))
    expect((yield* docflow.wait(id)).state).toBe("completed")
    expect(yield* textOf(stock.download(id, "input"))).toBe("clean")
  })

  test("a process without the stage cannot skip or claim it, and can steer it", function* ({ open }) {
    const earlier = yield* open()
    const old = yield* earlier.add()
    let broken = true
    const run = () => (broken ? new Discard({ fault: "environment", reason: "no_scanner" }) : Effect.void)
    const stages = Stages.make().stage("scan", { before: "validate", queue: "validation", run })
    const application = yield* open({ stages })
    const others = [earlier, yield* open(), yield* open({ retry: { preview: { maxAttempts: 1 } } })]
    for (const other of others) yield* other.work()
    yield* earlier.wait(old)
    const ids = [...(yield* Effect.forEach(others, (other) => other.add())), old]
    yield* earlier.replace(old, upload("again"))
    for (const id of ids)
      expect((yield* earlier.status(id)).stages.scan).toMatchObject({ state: "queued", attempts: 0 })

    expect((yield* earlier.cancel(ids[0])).state).toBe("cancelled")
    yield* application.work()
    expect(yield* earlier.wait(old)).toMatchObject({ state: "failed", reason: "no_scanner" })
    broken = false
    yield* earlier.retry(old, { stage: "scan" })
    expect((yield* earlier.wait(old)).state).toBe("completed")
    expect(yield* earlier.outcomes(old, "scan")).toEqual(["discarded no_scanner", "succeeded"])
  })
})

describe("a custom stage", () => {
  const test = scenarios(Effect.flatMap(memoryDatabase, makeInstallation))
  const ending = Effect.fnUntraced(function* (open, stages) {
    const docflow = yield* open({ stages })
    yield* docflow.work()
    return yield* docflow.wait(yield* docflow.add())
  })

  test("is removed by a higher version, which older code cannot undo", function* ({ logs, open }) {
    const application = yield* open({ stages: scanning() })
    const hasScan = Effect.map(application.submit(upload()), ({ document }) => "scan" in document.stages)
    yield* open({ stages: Stages.make() })
    expect(yield* hasScan).toBe(true)
    yield* open({ stages: Stages.make({ version: 2 }) })
    yield* open({ stages: scanning() })
    expect([yield* hasScan, logs.at(-1)]).toEqual([
      false,
      expect.stringContaining("WARN New documents go without scan:")
    ])
    yield* open({ stages: scanning(3) })
    expect(yield* hasScan).toBe(true)
  })

  test("at a higher version outranks a hook and a policy, and the log names them", function* ({ logs, open }) {
    const kept = { notify: { maxAttempts: 3 } }
    yield* open({ stages: Stages.make({ version: 2 }), retry: kept })
    yield* open()
    yield* open({ retry: kept })
    expect(logs.filter((line) => line.includes("WARN"))).toEqual([])
    yield* open({ onDeadLetter: () => Effect.void, retry: { ...kept, preview: { maxAttempts: 1 } } })
    expect(logs.at(-1)).toContain("WARN New documents go without retry.preview, onDeadLetter:")
  })

  test("reuses an earlier attempt's artifact, and makes another for the next input", function* ({ keys, open }) {
    let made = 0
    const stages = Stages.make().stage("ocr", {
      retry: { delay: 0 },
      run: ({ attempt, publish }) =>
        Effect.zipRight(
          publish(
            "text.txt",
            Effect.sync(() => `text ${++made}`)
          ),
          attempt === 1 ? new Retry({ reason: "hiccup" }) : Effect.void
        )
    })
    const { document: id } = yield* ending(open, stages)
    const docflow = yield* open()
    const attempts = yield* docflow.attempts(id, { stage: "ocr" })
    expect([made, ...attempts.map(({ notes }) => notes.artifactReused)]).toEqual([1, false, true])
    yield* docflow.replace(id, upload("new"))
    yield* docflow.wait(id)
    expect(yield* textOf(docflow.download(id, "ocr"))).toBe("text 2")
    expect(keys("ocr/")).toEqual(["ocr/doc_1/v1/transform-v1/text.txt", "ocr/doc_1/v2/transform-v1/text.txt"])
  })

  test("gets its services from where the Layer was built, and a scope for each attempt", function* ({ open }) {
    const Licence = Context.GenericTag<string>("Licence")
    let released = 0
    const stages = Stages.make().stage("use", {
      output: Schema.String,
      run: () => Effect.acquireRelease(Licence, () => Effect.sync(() => released++))
    })
    const docflow = yield* Effect.provideService(open({ stages }), Licence, "valid")
    yield* docflow.work()
    expect([(yield* docflow.wait(yield* docflow.add())).outputs, released]).toEqual([{ use: "valid" }, 1])
  })

  test("gives no verdict on bytes that have been damaged", function* ({ blobs, keys, open }) {
    const docflow = yield* open({ stages: scanning() })
    const id = yield* docflow.add("clean")
    blobs.damage(keys("input/")[0], bytes("virus"))
    yield* docflow.work()
    expect(yield* docflow.wait(id)).toMatchObject({ state: "failed", reason: "input_damaged" })
  })

  for (const [what, run] of Object.entries({
    "publishes outside its folder": ({ publish }) => publish("../x", Effect.succeed("x")),
    "reads what it does not wait for": ({ read }) => textOf(read("preview"))
  })) {
    test(`that ${what} fails at once`, function* ({ open }) {
      const document = yield* ending(open, Stages.make().stage("odd", { run }))
      expect(document).toMatchObject({ state: "failed", reason: "invalid_artifact", stages: { odd: { attempts: 1 } } })
    })
  }

  for (const [length, state, stage] of [
    [24_000, "completed", "succeeded"],
    [25_000, "failed", "failed"]
  ] as const) {
    test(`with an output of ${length} quotes leaves the document ${state}, and never fails finalize`, function* (given) {
      const big = { output: Schema.String, run: () => Effect.succeed('"'.repeat(length)) }
      const document = yield* ending(
        given.open,
        Stages.make()
          .stage("a", big)
          .stage("b", { ...big, after: ["a"] })
      )
      expect([document.state, document.stages.a.state]).toEqual([state, stage])
    })
  }
})
