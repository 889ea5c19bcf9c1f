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

/** The signature and the IHDR chunk. */
const HEAD_BYTES = 33

/** Says which colours a PNG's numbers stand for, and changes none of them. */
export const withProfile = (png: Buffer, icc: Uint8Array): Buffer => {
  const profile = chunk("iCCP", Buffer.concat([Buffer.from("icc\0\0"), deflateSync(icc)]))
  return Buffer.concat([png.subarray(0, HEAD_BYTES), profile, png.subarray(HEAD_BYTES)])
}

/** Most of a page is paper, so rows start white and only the other pixels are written. */
const WHITE = -1

/** Kept between pages: a new buffer for each would keep the garbage collector busy. */
let spare = new Uint8Array(0)

/** Each row starts with a zero byte, for "no filter". */
const whiteRows = ({ width, height }: Bitmap, channels: number): Uint8Array => {
  const stride = width * channels + 1
  if (spare.length < stride * height) spare = new Uint8Array(stride * height)
  const rows = spare.subarray(0, stride * height).fill(0xff)
  for (let start = 0; start < rows.length; start += stride) rows[start] = 0
  return rows
}

/** Writes the pixels from `from` up to `end` at `to`. False as soon as one does not fit the layout. */
type Pack = (pixels: Int32Array, from: number, end: number, rows: Uint8Array, to: number) => boolean

const packGrey: Pack = (pixels, from, end, rows, to) => {
  for (let at = from; at < end; at++) {
    const pixel = pixels[at] as number
    if (pixel === WHITE) continue
    if ((pixel ^ (pixel >> 8)) & 0xffff) return false
    rows[to + at - from] = pixel
  }
  return true
}

const packColour: Pack = (pixels, from, end, rows, to) => {
  for (let at = from; at < end; at++) {
    const pixel = pixels[at] as number
    if (pixel === WHITE) continue
    const red = to + (at - from) * 3
    rows[red] = pixel >> 16
    rows[red + 1] = pixel >> 8
    rows[red + 2] = pixel
  }
  return true
}

/** Valid until the next call. */
const rowsOf = (bitmap: Bitmap, channels: number, pack: Pack): Uint8Array | undefined => {
  const { width, height, pixels } = bitmap
  const rows = whiteRows(bitmap, channels)
  const bytes = Buffer.from(pixels.buffer, pixels.byteOffset, pixels.byteLength)
  const blank = Buffer.alloc(width * 4, 0xff)
  for (let row = 0; row < height; row++) {
    const [from, end] = [row * width, (row + 1) * width]
    if (blank.compare(bytes, from * 4, end * 4) === 0) continue
    if (!pack(pixels, from, end, rows, row * (width * channels + 1) + 1)) return undefined
  }
  return rows
}

export const encodePng = (bitmap: Bitmap): Buffer => {
  const grey = rowsOf(bitmap, 1, packGrey)
  const header = Buffer.alloc(13)
  header.writeUInt32BE(bitmap.width, 0)
  header.writeUInt32BE(bitmap.height, 4)
  header.set([8, grey ? GREY : RGB], 8)
  const data = deflateSync(grey ?? (rowsOf(bitmap, 3, packColour) as Uint8Array), { level: 3, chunkSize: 2 ** 18 })
  return Buffer.concat([SIGNATURE, chunk("IHDR", header), chunk("IDAT", data), chunk("IEND", Buffer.alloc(0))])
}
