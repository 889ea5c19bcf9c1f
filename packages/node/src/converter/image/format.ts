/** JPEG, PNG, WebP, GIF, TIFF, AVIF and HEIC, through sharp. */
import sharp, { type Metadata, type Sharp, type SharpOptions } from "sharp"
import { fit, loadSharp, type Samples, samplesFrom } from "../child/encode.js"
import { describe, type Format, type Opened } from "../child/format.js"
import { type Input, read, readThrough, withInput } from "../child/input.js"
import { describeXmp } from "../child/xmp.js"
import { Failure, SETTINGS } from "../failure.js"
import type { Setup } from "../protocol.js"
import { describeExif } from "./exif.js"
import { decodeHevc } from "./hevc.js"

/** Smaller files are handed to sharp as bytes, which leaves it no reading to fail at. */
const IN_MEMORY_BYTES = 16 * 2 ** 20

const LOADERS = ["Jpeg", "Png", "Webp", "Nsgif", "Tiff", "Heif"].map((name) => `VipsForeignLoad${name}`)

// libvips reports everything as text.
const NO_MEMORY = /out of memory|insufficient memory|not enough memory|allocat|no space for/i
const SYSTEM_TROUBLE =
  /no space left|too many open files|input\/output error|resource temporarily|permission denied|read-only file|quota|creating thread/i
const NO_CODEC = /not configured|not implemented|not supported|unsupported jpeg (process|data precision)/i

const corrupt = (): Failure => new Failure("corrupt", "The image is too damaged to decode.")

const explain = async (error: unknown, input: Input): Promise<Failure> => {
  const message = error instanceof Error ? error.message : ""
  if (NO_MEMORY.test(message)) return new Failure("converter_unavailable", "The image decoder was refused memory.")
  const trouble = SYSTEM_TROUBLE.exec(message)
  if (trouble) return new Failure("converter_unavailable", `The image decoder met a system error: ${trouble[0]}.`)
  // libvips calls a file that it cannot read an unknown format, so see that the file can be read before blaming it.
  await withInput(input, async (again) => readThrough(again, () => {}))
  return NO_CODEC.test(message) ? new Failure("unsupported_type", "The image's encoding is not supported.") : corrupt()
}

const decode = async <A>(input: Input, options: SharpOptions, use: (image: Sharp) => Promise<A>): Promise<A> => {
  const source = input.bytes <= IN_MEMORY_BYTES ? read(input, 0, input.bytes) : input.path
  try {
    // The converter's own limits apply instead of sharp's, which would look like damage.
    return await use(sharp(source, { ...options, limitInputPixels: false, unlimited: true }))
  } catch (error) {
    throw await explain(error, input)
  }
}

const headerOf = (input: Input, page: number): Promise<Metadata> =>
  decode(input, { failOn: "none", page: page - 1 }, (image) => image.metadata())

const isFlat = ({ channels, data }: Samples): boolean => data.every((value, at) => value === data[at % channels])

/** Shows what is left of a damaged image, as a viewer would, unless nothing is. */
const samplesOf = async (input: Input, page: number, size: number): Promise<Samples> => {
  const shrink = (failOn: "warning" | "none"): Promise<Samples> =>
    decode(input, { failOn, page: page - 1 }, (image) => samplesFrom(fit(image.autoOrient(), size)))
  try {
    return await shrink("warning")
  } catch (failure) {
    if (!(failure instanceof Failure) || failure.reason === "converter_unavailable") throw failure
    const salvaged = await shrink("none")
    if (isFlat(salvaged)) throw corrupt()
    return salvaged
  }
}

const open = async ({ maxPixels }: Setup, input: Input): Promise<Opened> => {
  const first = await headerOf(input, 1)
  // A HEIC or AVIF file may hold several pictures, and names the one to show.
  const skipped = first.pagePrimary ?? 0
  const header = skipped > 0 ? await headerOf(input, skipped + 1) : first
  // An animation's frames are not pages.
  const pages = header.format === "tiff" ? (header.pages ?? 1) : 1
  return {
    countPages: async () => pages,
    render: async (page, size) => {
      const { width, height } = page === 1 ? header : await headerOf(input, page)
      if (width * height > maxPixels) {
        const message = `The image has ${width} x ${height} pixels, over the limit of ${maxPixels}.`
        throw new Failure("pixel_limit", `${message} Raise ${SETTINGS.maxPixels}.`)
      }
      const samples = await (header.compression === "hevc"
        ? decodeHevc(input, header.icc, size)
        : samplesOf(input, skipped + page, size))
      if (samples === undefined) throw corrupt()
      return samples
    },
    metadata: async () => ({
      pages,
      width: header.autoOrient.width,
      height: header.autoOrient.height,
      ...describe(describeXmp(header.xmp), () => describeExif(header.exif))
    })
  }
}

export const make = async (setup: Setup): Promise<Format> => {
  await loadSharp()
  sharp.block({ operation: ["VipsForeignLoad"] })
  sharp.unblock({ operation: LOADERS })
  return { open: (input) => open(setup, input) }
}
