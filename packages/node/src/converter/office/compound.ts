/** Reads the top-level streams of a Compound File ([MS-CFB]) a sector at a time. It throws RangeError on some damage. */
import { type Bytes, read } from "../child/input.js"
import { damaged } from "./kinds.js"

/** Gives up to `length` bytes from the start of a stream, or undefined if there is none of that name. */
export type Streams = (name: string, length: number) => Buffer | undefined

const LAST_SECTOR = 0xfffffffa
const ENTRY_BYTES = 128
const SMALL_SECTOR_BYTES = 64
const SMALL_STREAM_BYTES = 4096
const TABLES_IN_HEADER = 109

/** Sectors of one size, each of which names the next. */
interface Space {
  readonly sectorBytes: number
  readonly read: (sector: number, offset: number, length: number) => Buffer
  readonly next: (sector: number) => number
}

/** Reads within a chain of sectors, which it follows only as far as it is asked to. */
const chainOf = (space: Space, first: number): ((position: number, length: number) => Buffer) => {
  const sectors = [first]
  const seen = new Set(sectors)
  const sectorAt = (index: number): number => {
    while (sectors.length <= index) {
      const next = space.next(sectors.at(-1) as number)
      if (next > LAST_SECTOR || seen.has(next)) throw damaged()
      sectors.push(next)
      seen.add(next)
    }
    return sectors[index] as number
  }
  return (position, length) => {
    const pieces: Array<Buffer> = []
    for (let at = position, end = position + length; at < end;) {
      const offset = at % space.sectorBytes
      const count = Math.min(space.sectorBytes - offset, end - at)
      pieces.push(space.read(sectorAt(Math.floor(at / space.sectorBytes)), offset, count))
      at += count
    }
    return Buffer.concat(pieces)
  }
}

const fileSpace = (source: Bytes, header: Buffer): Space => {
  const sectorBytes = 2 ** header.readUInt16LE(30)
  if (sectorBytes !== 512 && sectorBytes !== 4096) throw damaged()
  const perSector = sectorBytes / 4
  const readAt: Space["read"] = (sector, offset, length) => {
    const position = (sector + 1) * sectorBytes + offset
    if (position + length > source.bytes) throw damaged()
    return read(source, position, length)
  }
  const numberAt = (sector: number, index: number): number => readAt(sector, index * 4, 4).readUInt32LE()

  // The header lists the first tables of links. The rest are listed in sectors whose last number names the next.
  const listing = chainOf(
    { sectorBytes: sectorBytes - 4, read: readAt, next: (sector) => numberAt(sector, perSector - 1) },
    header.readUInt32LE(68)
  )
  const tableAt = (index: number): number =>
    index < TABLES_IN_HEADER
      ? header.readUInt32LE(76 + index * 4)
      : listing((index - TABLES_IN_HEADER) * 4, 4).readUInt32LE()
  return {
    sectorBytes,
    read: readAt,
    next: (sector) => numberAt(tableAt(Math.floor(sector / perSector)), sector % perSector)
  }
}

/** The root's children are a tree of siblings. Embedded documents lie deeper, and so are not mistaken for the file. */
const childrenOf = (root: Buffer, entryAt: (index: number) => Buffer): Map<string, Buffer> => {
  const children = new Map<string, Buffer>()
  const indexes = new Set([root.readUInt32LE(76)])
  for (const index of indexes) {
    if (index > LAST_SECTOR) continue
    const entry = entryAt(index)
    children.set(entry.toString("utf16le", 0, entry.readUInt16LE(64) - 2).toLowerCase(), entry)
    indexes.add(entry.readUInt32LE(68)).add(entry.readUInt32LE(72))
  }
  return children
}

export const openCompound = (source: Bytes): Streams => {
  const header = read(source, 0, 512)
  const file = fileSpace(source, header)
  const directory = chainOf(file, header.readUInt32LE(48))
  const entryAt = (index: number): Buffer => directory(index * ENTRY_BYTES, ENTRY_BYTES)
  const root = entryAt(0)
  const children = childrenOf(root, entryAt)

  const [smallData, smallLinks] = [chainOf(file, root.readUInt32LE(116)), chainOf(file, header.readUInt32LE(60))]
  const small: Space = {
    sectorBytes: SMALL_SECTOR_BYTES,
    read: (sector, offset, length) => smallData(sector * SMALL_SECTOR_BYTES + offset, length),
    next: (sector) => smallLinks(sector * 4, 4).readUInt32LE()
  }

  return (name, length) => {
    const entry = children.get(name.toLowerCase())
    if (entry === undefined) return undefined
    const bytes = entry.readUInt32LE(120)
    if (bytes > source.bytes) throw damaged()
    return chainOf(bytes < SMALL_STREAM_BYTES ? small : file, entry.readUInt32LE(116))(0, Math.min(bytes, length))
  }
}
