/** Web Crypto, in hex. */
import * as Effect from "effect/Effect"
import * as Encoding from "effect/Encoding"

export const utf8 = (text: string): Uint8Array<ArrayBuffer> => new TextEncoder().encode(text)

export const hexOf = (make: () => Promise<ArrayBuffer>): Effect.Effect<string> =>
  Effect.map(Effect.promise(make), (bytes) => Encoding.encodeHex(new Uint8Array(bytes)))

export const sha256 = (text: string): Effect.Effect<string> => hexOf(() => crypto.subtle.digest("SHA-256", utf8(text)))
