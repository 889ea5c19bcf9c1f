/** The last step of every preview, whatever the document's format: fit, flatten on white, and encode. */
import type { Previews } from "docflow"
import type { Sharp } from "sharp"
import { lazily } from "../failure.js"
import { type Bitmap, encodePng } from "./png.js"

/** Row after row, a byte to a channel: grey, grey and alpha, RGB, or RGBA. */
export interface Samples {
  readonly width: number
  readonly height: number
  readonly channels: 1 | 2 | 3 | 4
  readonly data: Uint8Array
}

/** An upright picture of any size. */
export type Pixels = Bitmap | Samples

export const loadSharp = lazily("sharp", async () => {
  const { default: sharp } = await import("sharp")
  sharp.cache(false)
  sharp.concurrency(1)
  return sharp
})

const samplesOf = ({ height, pixels, width }: Bitmap): Samples => {
  const data = new Uint8Array(pixels.length * 3)
  for (let from = 0, to = 0; from < pixels.length; from++) {
    const pixel = pixels[from] as number
    data[to++] = pixel >> 16
    data[to++] = pixel >> 8
    data[to++] = pixel
  }
  return { width, height, channels: 3, data }
}

export const samplesFrom = async (image: Sharp): Promise<Samples> => {
  const { data, info } = await image.raw().toBuffer({ resolveWithObject: true })
  return { width: info.width, height: info.height, channels: info.channels, data }
}

const ENCODERS: Readonly<Record<Previews.Format, (image: Sharp) => Sharp>> = {
  png: (image) => image.png({ compressionLevel: 3 }),
  webp: (image) => image.webp({ quality: 80, effort: 2 }),
  jpeg: (image) => image.jpeg({ quality: 85 })
}

/** Shrinks to `size` on the longer side, never enlarges, and puts white behind. */
export const fit = (image: Sharp, size: number): Sharp =>
  image.resize(size, size, { fit: "inside", withoutEnlargement: true }).flatten({ background: "white" })

export const encode = async (picture: Pixels, { format, size }: Previews.Rendering): Promise<Uint8Array> => {
  const isBitmap = "pixels" in picture
  if (isBitmap && format === "png" && Math.max(picture.width, picture.height) <= size) return encodePng(picture)
  const { data, ...raw } = isBitmap ? samplesOf(picture) : picture
  const sharp = await loadSharp()
  return ENCODERS[format](fit(sharp(data, { raw, limitInputPixels: false }), size)).toBuffer()
}
