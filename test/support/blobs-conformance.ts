/** What every Blobs adapter must do. */
import { createHash } from "node:crypto"
import { describe, expect, it } from "@effect/vitest"
import type { Blobs } from "docflow"
import { Cause, Deferred, Effect, Exit, Fiber, Option, type Scope, Stream, TestClock } from "effect"

export interface Subject {
  readonly blobs: Blobs.Service
  /** Overwrites a blob behind the store's back. */
  readonly damage: (key: string, content: Uint8Array) => Effect.Effect<unknown>
  readonly readLocalFile: (path: string) => Uint8Array | undefined
  /** The content of everything that the store holds, set aside and temporary included, as sorted text. */
  readonly holdings: Effect.Effect<ReadonlyArray<string>>
}

export const bytes = (text: string) => new TextEncoder().encode(text)
export const streamOf = (...parts: Array<string>) => Stream.fromIterable(parts.map(bytes))
export const infoOf = (content: string | Uint8Array) => ({
  digest: `sha256:${createHash("sha256").update(content).digest("hex")}`,
  bytes: Buffer.byteLength(content)
})
export const textAt = (blobs: Blobs.Service, key: string) => Stream.mkString(Stream.decodeText(blobs.read(key)))

export const key = "preview/doc_41/v1/transform-v2.png"
export const source = infoOf("the input").digest
const otherSource = infoOf("another input").digest
const rivals = Array.from({ length: 12 }, (_, n) => `writer ${n}`)

type Test = (name: string, body: (subject: Subject) => Generator<never, void, never>) => void

export const blobsConformance = (name: string, subject: Effect.Effect<Subject, never, Scope.Scope>) => {
  const test: Test = (title, body) => it.scoped(title, () => Effect.flatMap(subject, (s) => Effect.gen(() => body(s))))
  describe(`${name}: put`, () => putting(test))
  describe(`${name}: artifacts`, () => artifacts(test))
  describe(`${name}: keys`, () => keys(test))
  describe(`${name}: prefixes`, () => prefixes(test))
}

function* expectOneWinner(blobs: Blobs.Service, write: (text: string) => Effect.Effect<Blobs.Published, unknown>) {
  const results = yield* Effect.forEach(rivals, write, { concurrency: "unbounded" })
  const winner = yield* textAt(blobs, key)
  expect(rivals).toContain(winner)
  expect(results).toEqual(rivals.map((text) => ({ ...infoOf(winner), created: text === winner })))
  return winner
}

const putting = (test: Test) => {
  test("measures a blob as it is now", function* ({ blobs, damage }) {
    expect((yield* Effect.flip(blobs.inspect(key))).reason).toBe("blob_missing")
    yield* blobs.put(key, streamOf("whole"))
    expect(yield* blobs.inspect(key)).toEqual(infoOf("whole"))
    yield* damage(key, bytes("torn"))
    expect(yield* blobs.inspect(key)).toEqual(infoOf("torn"))
  })

  test("stores a stream and reports its digest and size", function* ({ blobs, readLocalFile }) {
    expect(yield* blobs.put(key, streamOf("hé", "", "llo"))).toEqual({ ...infoOf("héllo"), created: true })
    expect(yield* blobs.put("whole", bytes("héllo"))).toEqual({ ...infoOf("héllo"), created: true })
    expect(yield* textAt(blobs, key)).toBe("héllo")
    expect(new TextDecoder().decode(readLocalFile(yield* blobs.localFile(key)))).toBe("héllo")
  })

  test("reads a range", function* ({ blobs }) {
    yield* blobs.put(key, streamOf("0123456789"))
    const part = (start: number, end: number) => Stream.mkString(Stream.decodeText(blobs.read(key, { start, end })))
    expect(yield* Effect.all([part(0, 0), part(2, 5), part(8, 99), part(10, 20), part(0, -1)])).toEqual([
      "0",
      "2345",
      "89",
      "",
      ""
    ])
  })

  test("stores an empty blob", function* ({ blobs }) {
    expect(yield* blobs.put("empty", Stream.empty)).toEqual({ ...infoOf(""), created: true })
    expect(yield* textAt(blobs, "empty")).toBe("")
  })

  test("stores megabytes from a producer that reuses its buffer", function* ({ blobs }) {
    const buffer = Buffer.alloc(700_001)
    const fills = [1, 2, 3, 4]
    const content = Stream.flatMap(Stream.fromIterable(fills), (n) => Stream.sync(() => buffer.fill(n)))
    const expected = infoOf(Buffer.concat(fills.map((n) => Buffer.alloc(buffer.length, n))))
    expect(yield* blobs.put(key, content)).toEqual({ ...expected, created: true })
    expect(infoOf(Buffer.concat([...(yield* Stream.runCollect(blobs.read(key)))]))).toEqual(expected)
    expect(yield* blobs.put(key, streamOf("late"))).toEqual({ ...expected, created: false })
  })

  test("gives racing writers one winner", function* ({ blobs, holdings }) {
    const winner = yield* expectOneWinner(blobs, (text) => blobs.put(key, streamOf(text)))
    expect(yield* holdings).toEqual([winner])
  })

  test("returns the content's error and keeps nothing", function* ({ blobs, holdings }) {
    expect(yield* Effect.flip(blobs.put(key, Stream.concat(streamOf("half"), Stream.fail("cut"))))).toBe("cut")
    expect(yield* Effect.flip(blobs.put(key, Stream.fail("at once")))).toBe("at once")
    expect(yield* holdings).toEqual([])
  })

  test("shows nothing of a put in progress, and keeps nothing of an interrupted one", function* ({ blobs, holdings }) {
    const halfway = yield* Deferred.make<void>()
    const stall = Stream.fromEffect(Effect.zipRight(Deferred.succeed(halfway, undefined), Effect.never))
    const writer = yield* Effect.fork(blobs.put(key, Stream.concat(streamOf("half"), stall)))
    yield* halfway
    expect((yield* Effect.flip(textAt(blobs, key))).reason).toBe("blob_missing")
    yield* Fiber.interrupt(writer)
    expect(yield* holdings).toEqual([])
  })
}

const artifacts = (test: Test) => {
  test("finds an artifact only for the input it was made from", function* ({ blobs }) {
    expect(yield* blobs.findArtifact(key, source)).toEqual(Option.none())
    expect(yield* blobs.putArtifact(key, bytes("png"), source)).toEqual({ ...infoOf("png"), created: true })
    expect(yield* blobs.findArtifact(key, source)).toEqual(Option.some(infoOf("png")))
    expect(yield* blobs.findArtifact(key, otherSource)).toEqual(Option.none())
    expect(yield* blobs.putArtifact(key, bytes("png"), source)).toEqual({ ...infoOf("png"), created: false })
  })

  test("gives racing writers one winner", function* ({ blobs, holdings }) {
    const winner = yield* expectOneWinner(blobs, (text) => blobs.putArtifact(key, bytes(text), source))
    expect(yield* holdings).toEqual([winner])
  })

  const invalid: Record<string, (subject: Subject) => Effect.Effect<unknown, unknown>> = {
    "a damaged artifact": ({ blobs, damage }) =>
      Effect.flatMap(blobs.putArtifact(key, bytes("bid"), source), () => damage(key, bytes("bad"))),
    "an artifact of another input": ({ blobs }) => blobs.putArtifact(key, bytes("bad"), otherSource),
    "a blob with no lineage": ({ blobs }) => blobs.put(key, streamOf("bad"))
  }
  for (const [what, plant] of Object.entries(invalid)) {
    test(`sets aside ${what}, once, among racing writers`, function* (subject) {
      const { blobs, holdings } = subject
      yield* plant(subject)
      expect(yield* blobs.findArtifact(key, source)).toEqual(Option.none())
      const winner = yield* expectOneWinner(blobs, (text) => blobs.putArtifact(key, bytes(text), source))
      expect(yield* blobs.findArtifact(key, source)).toEqual(Option.some(infoOf(winner)))
      expect(yield* holdings).toEqual(["bad", winner])
    })
  }

  test("mends the same damage time after time", function* ({ blobs, damage, holdings }) {
    for (let round = 0; round < 3; round++) {
      expect(yield* blobs.putArtifact(key, bytes("png"), source)).toEqual({ ...infoOf("png"), created: true })
      if (round < 2) yield* damage(key, bytes("pn"))
    }
    expect(yield* holdings).toEqual(["pn", "pn", "png"])
  })

  test("removes an artifact with its lineage and what was set aside", function* ({ blobs, holdings }) {
    yield* blobs.put(key, streamOf("bad"))
    yield* blobs.putArtifact(key, bytes("png"), source)
    yield* blobs.remove(key)
    expect(yield* holdings).toEqual([])
    expect((yield* blobs.put(key, streamOf("png"))).created).toBe(true)
    expect(yield* blobs.findArtifact(key, source)).toEqual(Option.none())
  })
}

const keys = (test: Test) => {
  test("names a missing blob, and removes one without complaint", function* ({ blobs }) {
    yield* blobs.remove(key)
    yield* blobs.put("a/b", streamOf("kept"))
    for (const absent of [key, "a", "a/c", "a/b/c"]) {
      const error = { _tag: "BlobError", reason: "blob_missing", message: expect.stringContaining(absent) }
      expect(yield* Effect.flip(textAt(blobs, absent))).toMatchObject(error)
      expect(yield* Effect.flip(blobs.localFile(absent))).toMatchObject(error)
      expect(yield* blobs.findArtifact(absent, source)).toEqual(Option.none())
      yield* blobs.remove(absent)
    }
    expect(yield* textAt(blobs, "a/b")).toBe("kept")
  })

  test("writes beside blobs that are being removed", function* ({ blobs, holdings }) {
    const churn = (name: string) =>
      Effect.repeatN(Effect.zipRight(blobs.put(`a/b/c/${name}`, streamOf(name)), blobs.remove(`a/b/c/${name}`)), 15)
    yield* Effect.forEach(["x", "y", "z"], churn, { concurrency: "unbounded" })
    expect(yield* holdings).toEqual([])
  })

  test("treats an invalid key as a defect", function* ({ blobs, holdings }) {
    for (const bad of ["", "/a", "a/", "a//b", "../a", "a/../b", ".tmp/a", "a\\b", "a b", "a\n", "c:a"]) {
      for (const operation of [
        blobs.put(bad, streamOf("x")),
        blobs.putArtifact(bad, bytes("x"), source),
        blobs.findArtifact(bad, source),
        textAt(blobs, bad),
        blobs.localFile(bad),
        blobs.remove(bad),
        blobs.removeAll(`${bad}/`),
        Stream.runDrain(blobs.list(`${bad}/`)),
        Effect.sync(() => blobs.pathOf(bad))
      ]) {
        const exit = yield* Effect.exit(operation)
        expect(Exit.isFailure(exit) && Cause.isDie(exit.cause) && Cause.pretty(exit.cause)).toMatch("Invalid blob key")
      }
    }
    expect(yield* holdings).toEqual([])
  })
}

const prefixes = (test: Test) => {
  const keysUnder = (blobs: Blobs.Service, prefix: string) =>
    Effect.map(Stream.runCollect(blobs.list(prefix)), (all) => [...all].map((each) => each.key).sort())
  const replace = (blobs: Blobs.Service, at: string) =>
    Effect.zipRight(blobs.put(at, streamOf(`bad ${at}`)), blobs.putArtifact(at, bytes(at), source))

  test("lists blobs by whole segments, and nothing that is kept beside them", function* ({ blobs }) {
    expect(yield* keysUnder(blobs, "")).toEqual([])
    yield* TestClock.setTime(Date.now())
    yield* Effect.forEach(["p/doc_4/v1/a", "p/doc_4/b", "p/doc_41/a", "top"], (at) => replace(blobs, at))
    expect(yield* keysUnder(blobs, "")).toEqual(["p/doc_4/b", "p/doc_4/v1/a", "p/doc_41/a", "top"])
    for (const at of ["p/doc_4", "p/doc_4/"]) expect(yield* keysUnder(blobs, at)).toEqual(["p/doc_4/b", "p/doc_4/v1/a"])
    for (const at of ["p/doc", "top", "none"]) expect(yield* keysUnder(blobs, at)).toEqual([])
    expect([...(yield* Stream.runCollect(blobs.list("p/doc_41")))]).toEqual([
      { key: "p/doc_41/a", bytes: 10, modifiedAt: expect.closeTo(Date.now(), -5) }
    ])
  })

  test("removes all that it keeps under a prefix, and nothing else", function* ({ blobs, holdings }) {
    yield* Effect.forEach(["p/doc_4/v1/a", "p/doc_4/b", "p/doc_41/a", "top"], (at) => replace(blobs, at))
    yield* Effect.forEach(["p/doc_4", "p/doc_4/", "top", "none"], blobs.removeAll)
    expect(Exit.isFailure(yield* Effect.exit(blobs.removeAll("")))).toBe(true)
    expect(yield* holdings).toEqual(["bad p/doc_41/a", "bad top", "p/doc_41/a", "top"])
    yield* blobs.put("p/doc_4/b", streamOf("p/doc_4/b"))
    expect(yield* blobs.findArtifact("p/doc_4/b", source)).toEqual(Option.none())
  })

  test("sweeps what was set aside before a time, and can replace again", function* ({ blobs, damage, holdings }) {
    yield* TestClock.setTime(Date.now())
    yield* replace(blobs, "a/b")
    const before = Date.now() + 60_000
    expect(yield* blobs.sweep({ before: before - 120_000 })).toEqual({ files: 0, bytes: 0 })
    expect(yield* blobs.sweep({ before, dryRun: true })).toEqual({ files: 1, bytes: 7 })
    expect(yield* blobs.sweep({ before })).toEqual({ files: 1, bytes: 7 })
    expect(yield* holdings).toEqual(["a/b"])
    yield* damage("a/b", bytes("torn"))
    expect((yield* blobs.putArtifact("a/b", bytes("new"), source)).created).toBe(true)
    expect(yield* holdings).toEqual(["new", "torn"])
  })
}
