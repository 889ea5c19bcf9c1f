/** A PNG encoder for rendered pages, so that a process which sees only PDFs never loads sharp. */
import { crc32, deflateSync } from "node:zlib"

export interface Bitmap {
  readonly width: number
  readonly height: number
  /** Row after row, each pixel 0x??RRGGBB. */
  readonly pixels: Int32Array
}

const SIGNATURE = Buffer.from("89504e470d0a1a0a", "hex")
const [GREY, RGB] = [0, 2]

const chunk = (type: string, data: Uint8Array): Buffer => {
  const bytes = Buffer.allocUnsafe(data.length + 12)
  bytes.writeUInt32BE(data.length)
  bytes.write(type, 4, "latin1")
  bytes.set(data, 8)
  bytes.writeUInt32BE(crc32(bytes.subarray(4, -4)), data.length + 8)
  return bytes
}

// In both layouts each row starts with a zero byte, for "no filter".

/** Undefined as soon as a pixel has colour. */
const greyRows = ({ width, height, pixels }: Bitmap): Uint8Array | undefined => {
  const rows = new Uint8Array((width + 1) * height)
  for (let from = 0, to = 1; from < pixels.length; to++) {
    for (const end = from + width; from < end; from++) {
      const pixel = pixels[from] as number
      if ((pixel ^ (pixel >> 8)) & 0xffff) return undefined
      rows[to++] = pixel
    }
  }
  return rows
}

const colourRows = ({ width, height, pixels }: Bitmap): Uint8Array => {
  const rows = new Uint8Array((width * 3 + 1) * height)
  for (let from = 0, to = 1; from < pixels.length; to++) {
    for (const end = from + width; from < end; from++) {
      const pixel = pixels[from] as number
      rows[to++] = pixel >> 16
      rows[to++] = pixel >> 8
      rows[to++] = pixel
    }
  }
  return rows
}

export const encodePng = (bitmap: Bitmap): Buffer => {
  const grey = greyRows(bitmap)
  const header = Buffer.alloc(13)
  header.writeUInt32BE(bitmap.width, 0)
  header.writeUInt32BE(bitmap.height, 4)
  header.set([8, grey ? GREY : RGB], 8)
  const data = deflateSync(grey ?? colourRows(bitmap), { level: 3, chunkSize: 2 ** 18 })
  return Buffer.concat([SIGNATURE, chunk("IHDR", header), chunk("IDAT", data), chunk("IEND", Buffer.alloc(0))])
}
