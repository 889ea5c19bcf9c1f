/** The pixels of a HEIC photo. sharp reads its header, but is built without this codec. */
import type { Samples } from "../child/encode.js"
import { type Bytes, read } from "../child/input.js"
import { lazily } from "../failure.js"

const decoder = lazily("heic-decode", async () => (await import("heic-decode")).default)

/** Upright. Undefined if the picture is damaged. */
export const decodeHevc = async (source: Bytes): Promise<Samples | undefined> => {
  const [decode, buffer] = [await decoder(), read(source, 0, source.bytes)]
  try {
    const { data, height, width } = await decode({ buffer })
    return { width, height, channels: 4, data: new Uint8Array(data.buffer) }
  } catch (error) {
    // Any other error is the WASM runtime's, and says nothing about the photo.
    if (error instanceof Error && /HEI[CF]/.test(error.message)) return undefined
    throw error
  }
}
