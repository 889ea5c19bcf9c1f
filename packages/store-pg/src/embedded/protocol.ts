/** The little of Postgres's wire protocol that sharing one backend needs. */

/** What the first packet of a connection can ask for. `ping` and `stop` are ours, and have numbers Postgres leaves free. */
export const Request = { cancel: 80877102, ssl: 80877103, gss: 80877104, ping: 0x64660001, stop: 0x64660002 } as const

export const requestPacket = (code: number): Buffer => {
  const packet = Buffer.alloc(8)
  packet.writeInt32BE(8, 0)
  packet.writeInt32BE(code, 4)
  return packet
}

/** A message is a type byte, a length that counts itself, and a body. */
export const headerBytes = 5

export const typeOf = (message: Buffer): string => String.fromCharCode(message[0] ?? 0)

export const encode = (type: string, body: string): Buffer => {
  const message = Buffer.from(`${type}\0\0\0\0${body}`)
  message.writeInt32BE(message.length - 1, 1)
  return message
}

export const fatalError = (code: string, text: string): Buffer => encode("E", `SFATAL\0VFATAL\0C${code}\0M${text}\0\0`)

/** Splits bytes that are known to hold whole messages. */
export const split = (bytes: Buffer): Array<Buffer> => {
  const messages: Array<Buffer> = []
  for (let start = 0; start < bytes.length;) {
    const end = start + 1 + bytes.readInt32BE(start + 1)
    messages.push(bytes.subarray(start, end))
    start = end
  }
  return messages
}

export const stringAt = (message: Buffer, start: number): string =>
  message.toString("utf8", start, message.indexOf(0, start))

/** The SQL in a run of messages, from Query and Parse. */
export const sqlOf = (messages: ReadonlyArray<Buffer>): string => {
  let sql = ""
  for (const message of messages) {
    if (typeOf(message) === "Q") sql += `${stringAt(message, headerBytes)};`
    if (typeOf(message) === "P") sql += `${stringAt(message, message.indexOf(0, headerBytes) + 1)};`
  }
  return sql
}

/** The backend has 2 GiB of memory in all, and copies a parameter several times. */
export const maxMessageBytes: number = 256 * 1024 * 1024

/** Reassembles what arrives on a socket, in time linear in its size. */
export class Reader {
  #chunks: Array<Buffer> = []
  #bytes = 0

  push(chunk: Buffer): void {
    this.#chunks.push(chunk)
    this.#bytes += chunk.length
  }

  /** The next whole message, or the next packet of a connection's opening, which has no type byte. */
  next(kind: "message" | "packet"): Buffer | "incomplete" | "invalid" {
    const [lengthAt, shortest] = kind === "message" ? [1, 4] : [0, 8]
    const length = this.#peek(lengthAt + 4)?.readInt32BE(lengthAt)
    if (length === undefined) return "incomplete"
    if (length < shortest || length > maxMessageBytes) return "invalid"
    const size = lengthAt + length
    const head = this.#peek(size)
    if (head === undefined) return "incomplete"
    if (head.length === size) this.#chunks.shift()
    else this.#chunks[0] = head.subarray(size)
    this.#bytes -= size
    return head.subarray(0, size)
  }

  #peek(bytes: number): Buffer | undefined {
    if (this.#bytes < bytes) return undefined
    if ((this.#chunks[0]?.length ?? 0) < bytes) this.#chunks = [Buffer.concat(this.#chunks)]
    return this.#chunks[0]
  }
}
