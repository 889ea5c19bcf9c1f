/** Reads single objects out of a sound PDF through its cross-reference sections. Throws on anything unusual. */
import { inflateSync } from "node:zlib"
import { type Bytes, read } from "../child/input.js"
import { asArray, asDictionary, asNumber, type Cursor, type Dictionary, next, Reference, type Value } from "./syntax.js"

const MAX_BYTES = 16 * 2 ** 20

/** At an offset in the file, or inside an object stream. */
type Place = { readonly offset: number } | { readonly container: number; readonly index: number }

interface Section {
  readonly trailer: Dictionary
  readonly find: (id: number) => Place | undefined
}

/** Parses at `offset`, from a larger piece of the file each time that the piece proves too small. */
const parseAt = <A>(source: Bytes, offset: number, parse: (cursor: Cursor) => A): A => {
  for (let length = 4096; ; length *= 16) {
    const cursor = { text: read(source, offset, length).toString("latin1"), at: 0 }
    const isLast = cursor.text.length < length || length >= MAX_BYTES
    try {
      const result = parse(cursor)
      if (isLast || cursor.at < length - 32) return result
    } catch (error) {
      if (isLast) throw error
    }
  }
}

interface Stored {
  readonly id: Value
  readonly value: Value
  /** Where a stream's data would begin. */
  readonly dataOffset: number
}

const objectAt = (source: Bytes, offset: number): Stored =>
  parseAt(source, offset, (cursor) => {
    const [id, , keyword, value] = [next(cursor), next(cursor), next(cursor), next(cursor)] as const
    if (keyword !== "obj") throw new SyntaxError("expected an indirect object")
    next(cursor)
    return { id, value, dataOffset: offset + cursor.at + (cursor.text[cursor.at] === "\r" ? 2 : 1) }
  })

/** Undoes PNG prediction, of which cross-reference streams use the filters None and Up. */
const unpredict = (data: Buffer, columns: number): Buffer => {
  const rows = Buffer.alloc(Math.floor(data.length / (columns + 1)) * columns)
  for (let from = 0, to = 0; to < rows.length;) {
    const filter = data[from++]
    if (filter !== 0 && filter !== 2) throw new SyntaxError("unusual predictor")
    for (const end = to + columns; to < end; to++) {
      rows[to] = (data[from++] ?? 0) + (filter === 2 && to >= columns ? (rows[to - columns] ?? 0) : 0)
    }
  }
  return rows
}

export const inflate = (data: Buffer): Buffer => inflateSync(data, { maxOutputLength: MAX_BYTES })

const streamData = (source: Bytes, { value, dataOffset }: Stored, length: number): Buffer => {
  const entries = asDictionary(value)
  const filter = asArray(entries.get("/Filter")).join()
  if (length > MAX_BYTES || (filter !== "" && filter !== "/FlateDecode")) throw new SyntaxError("unusual stream")
  const raw = read(source, dataOffset, length)
  if (filter === "") return raw
  const data = inflate(raw)
  const [parameters] = asArray(entries.get("/DecodeParms"))
  if (!(parameters instanceof Map) || (parameters.get("/Predictor") ?? 1) === 1) return data
  return unpredict(data, asNumber(parameters.get("/Columns")))
}

/** `ranges` is pairs of a first id and a count. Gives the range that holds `id`, and the entries before that range. */
const locate = (
  ranges: ReadonlyArray<number>,
  id: number
): { range: number; before: number; index: number } | undefined => {
  for (let range = 0, before = 0; range * 2 < ranges.length; range++) {
    const [first = 0, count = 0] = ranges.slice(range * 2, range * 2 + 2)
    if (id >= first && id < first + count) return { range, before, index: id - first }
    before += count
  }
  return undefined
}

const streamSection = (source: Bytes, offset: number): Section => {
  const stored = objectAt(source, offset)
  const trailer = asDictionary(stored.value)
  const find = (id: number): Place | undefined => {
    const found = locate(asArray(trailer.get("/Index") ?? [0, asNumber(trailer.get("/Size"))]).map(asNumber), id)
    if (found === undefined) return undefined
    const [a = 0, b = 0, c = 0] = asArray(trailer.get("/W")).map(asNumber)
    const data = streamData(source, stored, asNumber(trailer.get("/Length")))
    const entry = data.subarray((found.before + found.index) * (a + b + c))
    const field = (start: number, width: number): number =>
      entry.subarray(start, start + width).reduce((sum, byte) => sum * 256 + byte, 0)
    const type = a === 0 ? 1 : field(0, a)
    if (type === 0) return undefined
    return type === 1 ? { offset: field(a, b) } : { container: field(a, b), index: field(a + b, c) }
  }
  return { trailer, find }
}

const ENTRY_BYTES = 20

/** `offset` is just past the keyword `xref`. The entries have a fixed size, so only those asked for are read. */
const tableSection = (source: Bytes, offset: number): Section => {
  const ranges: Array<number> = []
  const starts: Array<number> = []
  for (;;) {
    const heading = /^\s*(\d+) +(\d+)\s+/.exec(read(source, offset, 64).toString("latin1"))
    if (heading === null) break
    ranges.push(Number(heading[1]), Number(heading[2]))
    starts.push(offset + heading[0].length)
    offset += heading[0].length + Number(heading[2]) * ENTRY_BYTES
  }
  const trailer = asDictionary(parseAt(source, offset, (cursor) => (next(cursor) === "trailer" ? next(cursor) : "")))
  const find = (id: number): Place | undefined => {
    const found = locate(ranges, id)
    if (found === undefined) return undefined
    const entry = read(source, (starts[found.range] ?? 0) + found.index * ENTRY_BYTES, ENTRY_BYTES).toString("latin1")
    return /^\d{10} \d{5} n/.test(entry) ? { offset: Number.parseInt(entry, 10) } : undefined
  }
  return { trailer, find }
}

/** Newest first. */
const sectionsOf = (source: Bytes): Array<Section> => {
  const tail = read(source, Math.max(0, source.bytes - 4096), 4096).toString("latin1")
  const offsets = new Set([asNumber(next({ text: tail.slice(tail.lastIndexOf("startxref") + 9), at: 0 }))])
  const sections: Array<Section> = []
  for (const offset of offsets) {
    const keyword = /^\s*xref/.exec(read(source, offset, 16).toString("latin1"))
    const section = keyword ? tableSection(source, offset + keyword[0].length) : streamSection(source, offset)
    sections.push(section)
    for (const older of [section.trailer.get("/XRefStm"), section.trailer.get("/Prev")]) {
      if (older) offsets.add(asNumber(older))
    }
  }
  return sections
}

export interface Objects {
  readonly trailer: Dictionary
  readonly resolve: (value: Value | undefined) => Value | undefined
  readonly stream: (reference: Reference) => Buffer
}

export const objectsOf = (source: Bytes): Objects => {
  const sections = sectionsOf(source)
  const trailer = asDictionary(sections[0]?.trailer)

  const placeOf = (id: number): Place => {
    for (const { find } of sections) {
      const place = find(id)
      if (place) return place
    }
    throw new SyntaxError("missing object")
  }
  const storedAt = (place: Place, id: number): Stored => {
    const stored = "offset" in place ? objectAt(source, place.offset) : undefined
    if (stored?.id !== id) throw new SyntaxError("misplaced object")
    return stored
  }
  const dataOf = (stored: Stored): Buffer => {
    if (trailer.has("/Encrypt")) throw new SyntaxError("encrypted stream")
    const length = asDictionary(stored.value).get("/Length")
    // Not `resolve`, which would never end on an object stream that holds its own length.
    const direct = length instanceof Reference ? storedAt(placeOf(length.id), length.id).value : length
    return streamData(source, stored, asNumber(direct))
  }
  const resolve = (value: Value | undefined): Value | undefined => {
    if (!(value instanceof Reference)) return value
    const place = placeOf(value.id)
    if ("offset" in place) return storedAt(place, value.id).value
    const container = storedAt(placeOf(place.container), place.container)
    const cursor = { text: dataOf(container).toString("latin1"), at: 0 }
    // An object stream starts with pairs of an id and an offset.
    for (let skipped = 0; skipped < place.index * 2; skipped++) next(cursor)
    if (next(cursor) !== value.id) throw new SyntaxError("misplaced object")
    cursor.at = asNumber(next(cursor)) + asNumber(asDictionary(container.value).get("/First"))
    return next(cursor)
  }
  return { trailer, resolve, stream: ({ id }) => dataOf(storedAt(placeOf(id), id)) }
}
