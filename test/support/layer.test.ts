import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Layer, TestClock } from "effect"
import { withLayer } from "./layer.js"

withLayer(Layer.empty)("a suite with a Layer", (it) => {
  it.effect("moves its clock", () =>
    Effect.map(Effect.zipRight(TestClock.adjust(5), Clock.currentTimeMillis), (now) => expect(now).toBe(5))
  )
})

describe("a later suite", () => {
  it.effect("has a clock of its own", () => Effect.map(Clock.currentTimeMillis, (now) => expect(now).toBe(0)))
})
