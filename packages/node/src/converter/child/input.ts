/** The document's file. Trouble in reading it is told apart here, before any parser can take it for damage. */
import { closeSync, fstatSync, openSync, readSync } from "node:fs"
import type { Converter } from "docflow"
import { stampOf } from "../../internal/stamp.js"
import { unavailable } from "../failure.js"

/** Bytes that are read a piece at a time. */
export interface Bytes {
  readonly bytes: number
  /** Fills `target`, which must lie within the bytes. */
  readonly readInto: (target: Uint8Array, position: number) => void
}

export interface Input extends Bytes, Converter.Source {}

/** Up to `length` bytes: fewer at the end. */
export const read = (source: Bytes, position: number, length: number): Buffer => {
  const piece = Buffer.allocUnsafe(Math.max(0, Math.min(length, source.bytes - position)))
  source.readInto(piece, position)
  return piece
}

export const readThrough = (source: Bytes, onPiece: (piece: Buffer) => void): void => {
  const buffer = Buffer.allocUnsafe(Math.min(source.bytes, 2 ** 20))
  for (let position = 0; position < source.bytes; position += buffer.length) {
    const piece = buffer.subarray(0, source.bytes - position)
    source.readInto(piece, position)
    onPiece(piece)
  }
}

const io = <A>(run: () => A): A => {
  try {
    return run()
  } catch (error) {
    throw unavailable("Cannot read the input", error)
  }
}

export interface OpenInput extends Input {
  /** The same stamp means the same bytes. */
  readonly stamp: string | undefined
  readonly close: () => void
}

/** Opens a file, which must have `expected` bytes if that is given. */
export const fileInput = (path: string, expected?: number): OpenInput => {
  const descriptor = io(() => openSync(path, "r"))
  const close = (): void => closeSync(descriptor)
  const readInto = (target: Uint8Array, position: number): void =>
    io(() => {
      for (let filled = 0; filled < target.length;) {
        const count = readSync(descriptor, target, filled, target.length - filled, position + filled)
        if (count === 0) throw new Error("it ended early")
        filled += count
      }
    })
  try {
    const stats = fstatSync(descriptor, { bigint: true })
    const bytes = Number(stats.size)
    if (bytes !== (expected ?? bytes)) throw new Error(`it has ${bytes} bytes, not the ${expected} that were submitted`)
    return { path, bytes, readInto, stamp: stampOf(stats), close }
  } catch (error) {
    close()
    throw unavailable("Cannot read the input", error)
  }
}

export const withInput = async <A>(
  { path, bytes }: Converter.Source,
  use: (input: OpenInput) => Promise<A>
): Promise<A> => {
  const input = fileInput(path, bytes)
  try {
    return await use(input)
  } finally {
    input.close()
  }
}
