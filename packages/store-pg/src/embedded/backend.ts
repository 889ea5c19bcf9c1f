/** The one Postgres session, behind a synchronous call: nothing else can run between a request and its reply. */
import { crash, startEngine } from "./engine.js"
import { encode, headerBytes, split, sqlOf, stringAt, typeOf } from "./protocol.js"

export interface Backend {
  /** What a client is told when it connects. */
  readonly greeting: Buffer
  /** Runs messages that end in Sync or Query. The reply ends in ReadyForQuery. */
  readonly run: (batch: ReadonlyArray<Buffer>) => Array<Buffer>
  /** Runs the owner's own SQL, and gives each row's first column. Throws if it fails. */
  readonly query: (sql: string) => Array<string>
  readonly transaction: () => "none" | "open" | "failed"
  readonly close: () => Promise<void>
}

const copyFail = encode("f", "the embedded database does not support COPY FROM STDIN\0")

const startupPacket = (): Buffer => encode("-", "\0\x03\0\0user\0postgres\0database\0postgres\0\0").subarray(1)

export const startBackend = async (): Promise<Backend> => {
  const pglite = await startEngine()
  let status = "I"

  const exchange = (request: Buffer): Array<Buffer> => {
    const chunks: Array<Buffer> = []
    // The bytes are a view of memory that Postgres reuses, hence the copy.
    void pglite.execProtocolRawStream(request, {
      syncToFs: false,
      onRawData: (bytes) => chunks.push(Buffer.from(bytes))
    })
    return split(Buffer.concat(chunks))
  }

  /** Postgres dies if COPY finds no data waiting. CopyFail makes that a plain error, and is ignored where no COPY runs. */
  const exchangeRefusingCopy = (batch: ReadonlyArray<Buffer>): Array<Buffer> => {
    const reply = exchange(Buffer.concat([...batch, copyFail]))
    // COPY swallows the Sync that ends an extended query.
    if (!reply.some((message) => typeOf(message) === "Z")) reply.push(...exchange(encode("S", "")))
    return reply.filter((message) => typeOf(message) !== "G")
  }

  const run = (batch: ReadonlyArray<Buffer>): Array<Buffer> => {
    const reply = /\bstdin\b/i.test(sqlOf(batch)) ? exchangeRefusingCopy(batch) : exchange(Buffer.concat(batch))
    const last = reply.at(-1)
    if (last === undefined || typeOf(last) !== "Z")
      return crash("Postgres failed", new Error("its reply was cut short"))
    status = last.toString("ascii", headerBytes)
    return reply
  }

  const query = (sql: string): Array<string> => {
    const reply = run([encode("Q", `${sql}\0`)])
    const error = reply.find((message) => typeOf(message) === "E")
    if (error) throw new Error(`${sql}: ${stringAt(error, error.indexOf("\0M", headerBytes) + 2)}`)
    const column = headerBytes + 6
    return reply
      .filter((message) => typeOf(message) === "D")
      .map((row) => row.toString("utf8", column, column + row.readInt32BE(column - 4)))
  }

  // Process id 0 names no backend, so a client's pg_cancel_backend() cannot hit another client's statement.
  const anonymous = (message: Buffer): Buffer => (typeOf(message) === "K" ? encode("K", "\0".repeat(8)) : message)

  return {
    greeting: Buffer.concat(exchange(startupPacket()).map(anonymous)),
    run,
    query,
    transaction: () => (status === "I" ? "none" : status === "T" ? "open" : "failed"),
    close: () => pglite.close()
  }
}
