/** The owner's end of one client's socket: answers its opening, then gathers its messages into batches. */
import type { Socket } from "node:net"
import { fatalError, maxMessageBytes, Reader, Request, typeOf } from "./protocol.js"

export interface Events {
  /** Bytes arrived, whether or not they completed a batch. */
  readonly active: (connection: Connection) => void
  /** Called once, as soon as the connection will take no more replies. */
  readonly closed: (connection: Connection) => void
  readonly stopRequested: () => void
}

export class Connection {
  /** Each ends in Sync or Query, and so can run without waiting for this client again. */
  readonly batches: Array<Array<Buffer>> = []
  readonly socket: Socket
  readonly #greeting: Buffer
  readonly #events: Events
  readonly #reader = new Reader()
  #unfinished: Array<Buffer> = []
  #state: "opening" | "open" | "closed" = "opening"

  constructor(socket: Socket, greeting: Buffer, events: Events) {
    this.socket = socket
    this.#greeting = greeting
    this.#events = events
    socket.on("data", (chunk: Buffer) => this.#receive(chunk))
    socket.on("close", () => this.#detach())
    socket.resume()
  }

  /** Hangs up with an error. Nothing that the client has sent, or sends later, will run. */
  refuse(code: string, text: string): void {
    this.#hangUp(fatalError(code, text))
  }

  #hangUp(farewell: Buffer | string = ""): void {
    if (this.#state === "closed") return
    this.socket.end(farewell)
    this.#detach()
  }

  #detach(): void {
    if (this.#state === "closed") return
    this.#state = "closed"
    this.batches.length = 0
    this.#events.closed(this)
  }

  #receive(chunk: Buffer): void {
    if (this.#state !== "closed") this.#reader.push(chunk)
    while (this.#state !== "closed") {
      const next = this.#reader.next(this.#state === "open" ? "message" : "packet")
      if (next === "incomplete") {
        this.#events.active(this)
        break
      }
      if (next === "invalid") {
        this.refuse("08P01", `invalid message length: the embedded database takes up to ${maxMessageBytes >> 20} MiB`)
      } else if (this.#state === "open") this.#gather(next)
      else this.#open(next.readInt32BE(4))
    }
  }

  #open(request: number): void {
    if (request === Request.ssl || request === Request.gss) this.socket.write("N")
    else if (request === Request.cancel) this.#hangUp()
    else if (request === Request.ping) this.#hangUp(String(process.pid))
    else if (request === Request.stop) {
      // The socket stays open, so that its closing tells the client that this process has gone.
      this.#detach()
      this.#events.stopRequested()
    } else {
      this.#state = "open"
      this.socket.write(this.#greeting)
    }
  }

  #gather(message: Buffer): void {
    const type = typeOf(message)
    if ("PBDECSQ".includes(type)) this.#unfinished.push(message)
    else if (type === "X") this.#hangUp()
    else if (type === "H") this.refuse("0A000", "the embedded database does not support Flush, which cursors use")
    // As in Postgres, what remains of a failed COPY is ignored.
    else if (!"dcf".includes(type)) this.refuse("08P01", `invalid frontend message type ${message[0]}`)

    if (type === "S" || type === "Q") {
      this.batches.push(this.#unfinished)
      this.#unfinished = []
    }
  }
}
