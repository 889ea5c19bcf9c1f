// biome-ignore lint/style/noRestrictedImports: this is its one safe use
import { it, layer } from "@effect/vitest"
import type { Layer } from "effect"
import { describe } from "vitest"

/**
 * A suite whose tests share one Layer and one TestClock. The `layer` of @effect/vitest arranges that by overwriting
 * `it.effect` and `it.scoped` for good, so every later test in the process would get them too.
 */
export const withLayer =
  <A, E>(shared: Layer.Layer<A, E>) =>
  (name: string, define: (own) => void) =>
    describe(name, () => {
      const plain = { effect: it.effect, scoped: it.scoped, layer: it.layer }
      layer(shared)(({ effect, scoped }) => {
        Object.assign(it, plain)
        define(Object.assign((...args) => it(...args), { effect, scoped }))
      })
    })
