/** Signs text with a key that the installation makes on first use, and that all its processes share. */
import * as Effect from "effect/Effect"
import * as Encoding from "effect/Encoding"
import * as Schema from "effect/Schema"
import { hexOf, utf8 } from "../../documents/internal/digests.js"
import type { Engine, Reader, Store } from "../../engine/index.js"

const REF = { kind: "installation", id: "signing" }

export const randomHex = (): string => Encoding.encodeHex(crypto.getRandomValues(new Uint8Array(32)))

export const sign = Effect.fnUntraced(function* (
  engine: Engine.Service,
  reader: Reader.Service,
  text: string
): Effect.fn.Return<string, Store.StoreError> {
  const secret = yield* engine.transact(() =>
    Effect.map(reader.records(REF), ([stored]): Engine.Proposal<string> => {
      if (stored) return { value: Schema.decodeUnknownSync(Schema.String)(stored.body) }
      const body = randomHex()
      return { change: { record: { ...REF, revision: 1, body }, runs: [] }, value: body }
    })
  )
  return yield* hexOf(async () => {
    const key = await crypto.subtle.importKey("raw", utf8(secret), { name: "HMAC", hash: "SHA-256" }, false, ["sign"])
    return crypto.subtle.sign("HMAC", key, utf8(text))
  })
})
