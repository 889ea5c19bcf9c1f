import { expect, it } from "@effect/vitest"
import { Store } from "docflow"
import { Effect, Either } from "effect"
import { sharingLookups } from "../src/internal/lookups.js"

/** A reader that has two runs of every subject but "none", and refuses to look for "bad". */
const recording = () => {
  const asked = []
  const runs = ({ subject: { ids }, tenant }) =>
    Effect.suspend(() => {
      asked.push([tenant, ids])
      if (ids.includes("bad")) return new Store.StoreError({ reason: "refused", message: "bad id" })
      const found = ids.filter((id) => id !== "none")
      return Effect.succeed([1, 2].flatMap((n) => found.map((id) => ({ run: { id: `${id}${n}`, subject: { id } } }))))
    })
  const reader = sharingLookups({ runs })
  const look = (id: string, tenant?: string) =>
    Effect.map(reader.runs({ subject: { kind: "note", ids: [id] }, tenant }), (views) => views.map(({ run }) => run.id))
  return { asked, look }
}

it.effect("lookups that come together share a read, but never with another tenant's", () =>
  Effect.gen(function* () {
    const { asked, look } = recording()
    const found = yield* Effect.all([look("a"), look("none"), look("b"), look("a", "acme")], { concurrency: 4 })
    expect(found).toEqual([["a1", "a2"], [], ["b1", "b2"], ["a1", "a2"]])
    expect(asked).toEqual([
      [undefined, ["a", "none", "b"]],
      ["acme", ["a"]]
    ])
  })
)

it.effect("a lookup that is refused fails alone", () =>
  Effect.gen(function* () {
    const { look } = recording()
    const [good, bad] = yield* Effect.all([look("a"), look("bad")], { concurrency: 2, mode: "either" })
    expect([good, Either.isLeft(bad)]).toEqual([Either.right(["a1", "a2"]), true])
  })
)
