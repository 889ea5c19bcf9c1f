/** Writes a ZIP file without compression, and with each size before its data, as OpenDocument readers expect. */
import { open } from "node:fs/promises"
import { crc32 } from "node:zlib"

export interface Part {
  readonly name: string
  readonly pieces: AsyncIterable<Buffer>
}

const [LOCAL, CENTRAL, END] = [0x04034b50, 0x02014b50, 0x06054b50]
const LOCAL_BYTES = 30
const VERSION = 20
const UTF_8_NAMES = 0x800
const FIRST_DAY = 0x21

/** Little-endian numbers, each after its width in bytes. */
const fields = (...values: ReadonlyArray<readonly [bytes: number, value: number]>): Buffer =>
  Buffer.concat(
    values.map(([bytes, value]) => {
      const field = Buffer.alloc(bytes)
      field.writeUIntLE(value, 0, bytes)
      return field
    })
  )

export const writeZip = async (path: string, parts: ReadonlyArray<Part>): Promise<void> => {
  const file = await open(path, "w")
  const writeAt = async (position: number, bytes: Buffer): Promise<void> => {
    for (let done = 0; done < bytes.length; )
      done += (await file.write(bytes, done, undefined, position + done)).bytesWritten
  }
  try {
    const index: Array<Buffer> = []
    let offset = 0
    for (const part of parts) {
      const name = Buffer.from(part.name)
      const start = offset + LOCAL_BYTES + name.length
      let [size, sum] = [0, 0]
      for await (const piece of part.pieces) {
        await writeAt(start + size, piece)
        size += piece.length
        if (piece.length > 0) sum = crc32(piece, sum)
      }
      const format = fields([2, VERSION], [2, UTF_8_NAMES], [4, 0], [2, FIRST_DAY])
      const header = Buffer.concat([format, fields([4, sum], [4, size], [4, size], [2, name.length], [2, 0])])
      await writeAt(offset, Buffer.concat([fields([4, LOCAL]), header, name]))
      index.push(fields([4, CENTRAL], [2, VERSION]), header, fields([6, 0], [4, 0], [4, offset]), name)
      offset = start + size
    }
    const directory = Buffer.concat(index)
    const end = fields(
      [4, END],
      [4, 0],
      [2, parts.length],
      [2, parts.length],
      [4, directory.length],
      [4, offset],
      [2, 0]
    )
    await writeAt(offset, Buffer.concat([directory, end]))
  } finally {
    await file.close()
  }
}
