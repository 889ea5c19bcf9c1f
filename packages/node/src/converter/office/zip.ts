/** Reads a ZIP container a part at a time. */
import { Readable } from "node:stream"
import { buffer } from "node:stream/consumers"
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js"
import { Parser } from "htmlparser2"
import yauzl from "yauzl"
import { type Bytes, read } from "../child/input.js"
import { Failure } from "../failure.js"
import { damaged } from "./kinds.js"

export interface Element {
  /** Without its prefix. */
  readonly name: string
  readonly attributes: Readonly<Record<string, string>>
  readonly text: string
}

export interface Zip {
  readonly unpackedBytes: number
  readonly names: ReadonlyArray<string>
  readonly pieces: (part: string) => AsyncIterable<Buffer>
  readonly sizeOf: (part: string) => number | undefined
  readonly text: (part: string) => Promise<string>
  /** The part's elements that have one of these names. A missing part has none. */
  readonly elements: (part: string, ...names: ReadonlyArray<string>) => Promise<Array<Element>>
}

export const MAX_PART_BYTES = 32 * 2 ** 20
const MAX_PARTS = 65_534
const MAX_DEPTH = 256
const PIECE_BYTES = 65_536

class Reader extends yauzl.RandomAccessReader {
  constructor(private readonly source: Bytes) {
    super()
  }

  override _readStreamForRange(start: number, end: number): Readable {
    const { source } = this
    function* pieces(): Generator<Buffer> {
      if (end > source.bytes) throw damaged()
      for (let at = start; at < end; at += PIECE_BYTES) yield read(source, at, Math.min(PIECE_BYTES, end - at))
    }
    return Readable.from(pieces(), { objectMode: false })
  }
}

/** Trouble in reading the file arrives as a Failure, so any other error is about its bytes. */
const blame = (error: unknown): never => {
  throw error instanceof Failure ? error : damaged()
}

/** The parser fetches nothing, and cannot expand entities that a document defines. */
const elementsOf = (xml: string, names: ReadonlyArray<string>): Array<Element> => {
  const found: Array<Element> = []
  const open: Array<{ text: string } | undefined> = []
  const handler: ConstructorParameters<typeof Parser>[0] = {
    onopentag: (tag, attributes) => {
      const name = tag.slice(tag.indexOf(":") + 1)
      const element = names.includes(name) ? { name, attributes, text: "" } : undefined
      if (element) found.push(element)
      if (open.push(element) > MAX_DEPTH) throw damaged()
    },
    onprocessinginstruction: (_name, declaration) => {
      if (declaration.includes("<!ENTITY")) throw damaged()
    },
    ontext: (text) => {
      const element = open.at(-1)
      if (element) element.text += text
    },
    onclosetag: () => void open.pop()
  }
  new Parser(handler, { xmlMode: true }).end(xml)
  return found
}

const keyOf = (part: string): string => part.replace(/^\//, "").toLowerCase()

const list = async (file: yauzl.ZipFile): Promise<Map<string, yauzl.Entry>> => {
  const entries = new Map<string, yauzl.Entry>()
  for await (const entry of file.eachEntry()) entries.set(keyOf(entry.fileName), entry)
  return entries
}

/** Undefined for an archive of more files than any document has. */
export const openZip = async (source: Bytes): Promise<Zip | undefined> => {
  const file = await yauzl
    .fromRandomAccessReaderPromise(new Reader(source), source.bytes, { autoClose: false })
    .catch(blame)
  if (file.entryCount > MAX_PARTS) return undefined
  const entries = await list(file).catch(blame)

  const sizeOf = (part: string): number | undefined => entries.get(keyOf(part))?.uncompressedSize
  const names = [...entries.values()].map(({ fileName }) => fileName).filter((name) => !name.endsWith("/"))

  async function* pieces(part: string): AsyncGenerator<Buffer> {
    const entry = entries.get(keyOf(part))
    try {
      // yauzl stops a part that holds more than it declares.
      if (entry) yield* await file.openReadStreamPromise(entry)
    } catch (error) {
      blame(error)
    }
  }

  const text = async (part: string): Promise<string> => {
    if ((sizeOf(part) ?? 0) <= MAX_PART_BYTES) return legacyHookDecode(await buffer(pieces(part)))
    const message = `The document's index or properties unpack to over ${MAX_PART_BYTES / 2 ** 20} MiB, a fixed limit.`
    throw new Failure("memory_limit", message)
  }

  return {
    names,
    unpackedBytes: names.reduce((sum, name) => sum + (sizeOf(name) ?? 0), 0),
    sizeOf,
    pieces,
    text,
    elements: async (part, ...wanted) => elementsOf(await text(part), wanted)
  }
}

export const textOf = (elements: ReadonlyArray<Element>, name: string): string | undefined =>
  elements.find((element) => element.name === name)?.text.trim()
