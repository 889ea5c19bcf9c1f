import { describe, expect, it } from "@effect/vitest"
import { Deferred, Effect, Exit, Fiber, Scope, Stream, TestClock } from "effect"
import { derivedKey } from "../src/intake/batch.js"
import { makeReserve } from "../src/intake/room.js"
import { forEachInWindow } from "../src/intake/window.js"

const MiB = 2 ** 20

it("derives a key of at most 512 characters", () => {
  expect(derivedKey("😀".repeat(1000), `sha256:${"0".repeat(64)}`).length).toBeLessThanOrEqual(512)
})

describe("room on the disk", () => {
  it.scoped("is refused when nothing else is in flight, naming the folder that is short", () =>
    Effect.gen(function* () {
      const reserve = makeReserve("blobs", ["out"], (folder) => Effect.succeed(folder === "out" ? 70 * MiB : 100 * MiB))
      yield* Effect.scoped(reserve(30 * MiB))
      expect((yield* Effect.flip(reserve(40 * MiB))).message).toContain("blobs has 100 MiB free")
    })
  )

  it.scoped("is waited for while others hold some", () =>
    Effect.gen(function* () {
      const reserve = makeReserve("blobs", [], () => Effect.succeed(100 * MiB))
      const first = yield* Scope.make()
      yield* Scope.extend(reserve(30 * MiB), first)
      const second = yield* Effect.fork(reserve(30 * MiB))
      yield* TestClock.adjust("1 second")
      expect(second.unsafePoll()).toBeNull()
      yield* Scope.close(first, Exit.void)
      yield* TestClock.adjust("1 second")
      yield* Fiber.join(second)
    })
  )
})

it.effect("a window bounds what is in hand, and after a failure finishes that and starts no more", () =>
  Effect.gen(function* () {
    const gate = yield* Deferred.make<void>()
    const [started, finished] = [[], []] as Array<Array<number>>
    const handle = (item: number) =>
      Effect.gen(function* () {
        started.push(item)
        if (item === 0) return yield* Effect.zipRight(Deferred.await(gate), Effect.fail("full"))
        yield* Effect.sleep("1 minute")
        finished.push(item)
      })
    const fiber = yield* Effect.fork(
      forEachInWindow(
        Stream.iterate(0, (item) => item + 1),
        3,
        handle
      )
    )
    yield* TestClock.adjust("1 second")
    expect(started).toEqual([0, 1, 2])
    yield* Deferred.succeed(gate, undefined)
    yield* TestClock.adjust("1 hour")
    expect(yield* Effect.flip(Fiber.join(fiber))).toBe("full")
    expect([started, finished.sort()]).toEqual([
      [0, 1, 2],
      [1, 2]
    ])
  })
)
