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
import { type Picture, picturesOf } from "./tiff.js"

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

type Page = Pick<Picture, "index" | "pixelShape">

const headerOf = (input: Input, index: number): Promise<Metadata> =>
  decode(input, { failOn: "none", page: index }, (image) => image.metadata())

const pagesOf = (input: Input, { format, pagePrimary = 0, pages = 1 }: Metadata): ReadonlyArray<Page> => {
  // An animation's frames are not pages. A HEIC or AVIF file may hold several pictures, and names the one to show.
  if (format !== "tiff") return [{ index: pagePrimary, pixelShape: 1 }]
  const pictures = picturesOf(input, pages)
  const full = pictures.filter(({ isThumbnail }) => !isThumbnail)
  return full.length > 0 ? full : pictures
}

/** Fits an upright picture, and stretches its coarser direction until the pixels are square. */
const fitPage = (image: Sharp, header: Metadata, { pixelShape }: Page, size: number): Sharp => {
  if (pixelShape === 1) return fit(image, size)
  const isOnItsSide = (header.orientation ?? 1) > 4
  const shape = isOnItsSide ? 1 / pixelShape : pixelShape
  const [width, height] = [header.autoOrient.width / Math.min(shape, 1), header.autoOrient.height * Math.max(shape, 1)]
  const scaled = (side: number): number => Math.max(1, Math.round(side * Math.min(1, size / Math.max(width, height))))
  return image.resize(scaled(width), scaled(height), { fit: "fill" })
}

const isFlat = ({ channels, data }: Samples): boolean => data.every((value, at) => value === data[at % channels])

/** Shows what is left of a damaged image, as a viewer would, unless nothing is. */
const samplesOf = async (input: Input, header: Metadata, page: Page, size: number): Promise<Samples> => {
  const shrink = (failOn: "warning" | "error" | "none"): Promise<Samples> =>
    decode(input, { failOn, page: page.index }, (image) => samplesFrom(fitPage(image.autoOrient(), header, page, size)))
  try {
    // A cut-off JPEG gives only a warning. So does a sound TIFF whose scanner was careless with its tags.
    return await shrink(header.format === "tiff" ? "error" : "warning")
  } catch (failure) {
    if (!(failure instanceof Failure) || failure.reason === "converter_unavailable") throw failure
    const salvaged = await shrink("none")
    if (isFlat(salvaged)) throw failure
    return salvaged
  }
}

const open = async ({ maxPixels }: Setup, input: Input): Promise<Opened> => {
  const first = await headerOf(input, 0)
  const pages = pagesOf(input, first)
  const load = async (number: number): Promise<readonly [Page, Metadata]> => {
    const page = pages[number - 1]
    if (page === undefined) throw corrupt()
    return [page, page.index === 0 ? first : await headerOf(input, page.index)]
  }
  const [, front] = await load(1)
  return {
    countPages: async () => pages.length,
    render: async (number, size) => {
      const [page, header] = await load(number)
      const { width, height } = header
      if (width * height > maxPixels) {
        const message = `The image has ${width} x ${height} pixels, over the limit of ${maxPixels}.`
        throw new Failure("pixel_limit", `${message} Raise ${SETTINGS.maxPixels}.`)
      }
      const samples = await (header.compression === "hevc"
        ? decodeHevc(input, header.icc, size)
        : samplesOf(input, header, page, size))
      if (samples === undefined) throw corrupt()
      return samples
    },
    metadata: async () => ({
      pages: pages.length,
      width: front.autoOrient.width,
      height: front.autoOrient.height,
      ...describe(describeXmp(front.xmp), () => describeExif(front.exif))
    })
  }
}

export const make = async (setup: Setup): Promise<Format> => {
  await loadSharp()
  sharp.block({ operation: ["VipsForeignLoad"] })
  sharp.unblock({ operation: LOADERS })
  return { open: (input) => open(setup, input) }
}
