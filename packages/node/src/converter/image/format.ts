/** JPEG, PNG, WebP, GIF and TIFF, through sharp. */
import sharp, { type Metadata, type Sharp } from "sharp"
import { describe, type Format, PREVIEW_PIXELS } from "../child/format.js"
import { type Input, read, readThrough, withInput } from "../child/input.js"
import { describeXmp } from "../child/xmp.js"
import { Failure, SETTINGS } from "../failure.js"
import type { Setup } from "../protocol.js"
import { describeExif } from "./exif.js"

/** Smaller files are handed to sharp as bytes, which leaves it no reading to fail at. */
const IN_MEMORY_BYTES = 16 * 2 ** 20

const LOADERS = ["Jpeg", "Png", "Webp", "Nsgif", "Tiff"].map((name) => `VipsForeignLoad${name}`)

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

const decode = async <A>(input: Input, failOn: "warning" | "none", use: (image: Sharp) => Promise<A>): Promise<A> => {
  const source = input.bytes <= IN_MEMORY_BYTES ? read(input, 0, input.bytes) : input.path
  try {
    // The converter's own limits apply instead of sharp's, which would look like damage.
    return await use(sharp(source, { failOn, limitInputPixels: false, unlimited: true }))
  } catch (error) {
    throw await explain(error, input)
  }
}

const header = (input: Input): Promise<Metadata> => decode(input, "none", (image) => image.metadata())

const thumbnail = (image: Sharp): Promise<Buffer> =>
  image
    .autoOrient()
    .resize(PREVIEW_PIXELS, PREVIEW_PIXELS, { fit: "inside", withoutEnlargement: true })
    .flatten({ background: "white" })
    .png({ compressionLevel: 3 })
    .toBuffer()

/** Shows what is left of a damaged image, as a viewer would, unless nothing is. */
const salvage = async (input: Input): Promise<Buffer> => {
  const png = await decode(input, "none", thumbnail)
  const { channels } = await sharp(png).stats()
  if (channels.every(({ min, max }) => min === max)) throw corrupt()
  return png
}

export const make = ({ maxPixels }: Setup): Format => {
  sharp.cache(false)
  sharp.concurrency(1)
  sharp.block({ operation: ["VipsForeignLoad"] })
  sharp.unblock({ operation: LOADERS })

  return {
    validate: header,
    preview: async (input) => {
      const { width, height } = await header(input)
      if (width * height > maxPixels) {
        const message = `The image has ${width} x ${height} pixels, over the limit of ${maxPixels}.`
        throw new Failure("pixel_limit", `${message} Raise ${SETTINGS.maxPixels}.`)
      }
      return decode(input, "warning", thumbnail).catch((failure: unknown) => {
        if (failure instanceof Failure && failure.reason !== "converter_unavailable") return salvage(input)
        throw failure
      })
    },
    metadata: async (input) => {
      const { format, pages, autoOrient, xmp, exif } = await header(input)
      return {
        // An animation's frames are not pages.
        pages: format === "tiff" ? (pages ?? 1) : 1,
        width: autoOrient.width,
        height: autoOrient.height,
        ...describe(describeXmp(xmp), () => describeExif(exif))
      }
    }
  }
}
