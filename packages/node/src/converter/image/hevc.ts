/** The pixels of a HEIC photo. sharp reads its header, but is built without this codec. */
import { createRequire } from "node:module"
import sharp from "sharp"
import { fit, type Samples, samplesFrom } from "../child/encode.js"
import { type Bytes, read } from "../child/input.js"
import { withProfile } from "../child/png.js"
import { lazily } from "../failure.js"

interface Canvas {
  readonly data: Uint8Array
}

interface Picture {
  readonly handle: { readonly $$: { readonly ptr: number } }
  readonly is_primary: () => boolean
  readonly get_width: () => number
  readonly get_height: () => number
  /** Draws it upright, as RGBA. */
  readonly display: (canvas: Canvas, done: (drawn: Canvas | null) => void) => void
  readonly free: () => void
}

/** The part of libheif-js that is used here. A name with an underscore is C's, and takes pointers into the heap. */
interface Libheif {
  readonly HeifDecoder: new () => { readonly decoder: unknown; readonly decode: (file: Uint8Array) => Array<Picture> }
  readonly heif_context_free: (context: unknown) => void
  readonly HEAPU32: Uint32Array
  readonly _malloc: (bytes: number) => number
  readonly _free: (pointer: number) => void
  readonly _heif_image_handle_get_nclx_color_profile: (error: number, handle: number, result: number) => void
  readonly _heif_nclx_color_profile_free: (profile: number) => void
}

const load = lazily(
  "libheif-js",
  async (): Promise<Libheif> => createRequire(import.meta.url)("libheif-js/wasm-bundle")
)

/** Its number in ITU-T H.273. */
const DISPLAY_P3 = 12

/** A photo may name its colours by number, in place of an ICC profile. */
const primariesOf = (libheif: Libheif, { handle }: Picture): number | undefined => {
  // Room for a heif_error, whose first field is 0 on success, and then the result.
  const error = libheif._malloc(16)
  const word = (pointer: number): number => libheif.HEAPU32[pointer >>> 2] ?? 0
  libheif._heif_image_handle_get_nclx_color_profile(error, handle.$$.ptr, error + 12)
  const profile = word(error) === 0 ? word(error + 12) : undefined
  libheif._free(error)
  if (profile === undefined) return undefined
  const primaries = word(profile + 4)
  libheif._heif_nclx_color_profile_free(profile)
  return primaries
}

const displayP3 = async (): Promise<Buffer | undefined> => {
  const dot = sharp({ create: { width: 1, height: 1, channels: 3, background: "white" } })
  return (await sharp(await dot.withIccProfile("p3").png().toBuffer()).metadata()).icc
}

/** sharp applies only a profile that it finds in a file, so the shrunken pixels go through one. */
const toSrgb = async ({ data, ...raw }: Samples, profile: Buffer, size: number): Promise<Samples> => {
  const png = await fit(sharp(data, { raw, limitInputPixels: false }), size)
    .png({ compressionLevel: 0 })
    .toBuffer()
  return samplesFrom(sharp(withProfile(png, profile), { failOn: "none" }))
}

/** The primary picture, upright and in sRGB. Undefined if it is damaged. */
export const decodeHevc = async (
  source: Bytes,
  icc: Buffer | undefined,
  size: number
): Promise<Samples | undefined> => {
  const libheif = await load()
  const file = new libheif.HeifDecoder()
  const pictures = file.decode(read(source, 0, source.bytes))
  try {
    const picture = pictures.find((each) => each.is_primary())
    if (picture === undefined) return undefined
    const [width, height] = [picture.get_width(), picture.get_height()]
    const samples: Samples = { width, height, channels: 4, data: new Uint8Array(width * height * 4) }
    if (!(await new Promise((done) => picture.display(samples, done)))) return undefined
    const profile = icc ?? (primariesOf(libheif, picture) === DISPLAY_P3 ? await displayP3() : undefined)
    return profile ? await toSrgb(samples, profile, size) : samples
  } finally {
    for (const picture of pictures) picture.free()
    libheif.heif_context_free(file.decoder)
  }
}
