/** Shares one backend among many connections: a batch at a time, in order of arrival, and a transaction alone. */
import type { Socket } from "node:net"
import type { Backend } from "./backend.js"
import { Connection, type Events } from "./connection.js"
import { Listeners } from "./listeners.js"
import { headerBytes, sqlOf, stringAt, typeOf } from "./protocol.js"

export interface Options {
  /** How long a silent transaction may keep another client waiting. With nobody waiting, it has no limit. */
  readonly idleTransactionMs: number
  readonly idleExitMs: number
  /** Called when a client asks for it, or when there has been no client for `idleExitMs`. */
  readonly stop: () => void
}

export class Multiplexer {
  readonly #backend: Backend
  readonly #options: Options
  readonly #connections = new Set<Connection>()
  readonly #listeners = new Listeners()
  /** Connections with a batch to run, longest waiting first. */
  readonly #waiting = new Set<Connection>()
  /** The connection whose transaction is open. */
  #holder: Connection | undefined
  #eviction: NodeJS.Timeout | undefined
  readonly #idleExit: NodeJS.Timeout
  #chore: (() => void) | undefined
  #settingsChanged = false

  constructor(backend: Backend, options: Options) {
    this.#backend = backend
    this.#options = options
    this.#idleExit = setTimeout(() => this.#connections.size === 0 && options.stop(), options.idleExitMs)
  }

  accept(socket: Socket): void {
    this.#connections.add(new Connection(socket, this.#backend.greeting, this.#events))
  }

  /** Runs `chore` as soon as no transaction is open, in place of any chore still waiting. */
  betweenTransactions(chore: () => void): void {
    this.#chore = chore
    this.#advance()
  }

  /** Disconnects everyone, rolling back what is open. */
  close(): void {
    this.#waiting.clear()
    for (const connection of this.#connections) connection.refuse("57P01", "the embedded database is shutting down")
  }

  readonly #events: Events = {
    active: (connection) => {
      if (connection.batches.length > 0) this.#waiting.add(connection)
      if (connection === this.#holder) this.#spareHolder()
      this.#advance()
    },
    closed: (connection) => {
      this.#connections.delete(connection)
      this.#waiting.delete(connection)
      this.#listeners.forget(connection)
      this.#idleExit.refresh()
      if (connection === this.#holder) {
        this.#backend.query("ROLLBACK")
        this.#release()
      }
      this.#advance()
    },
    stopRequested: () => this.#options.stop()
  }

  #advance(): void {
    for (;;) {
      if (this.#holder === undefined && this.#chore !== undefined) {
        this.#chore()
        this.#chore = undefined
      }
      const next = this.#holder ?? this.#waiting.values().next().value
      const batch = next?.batches.shift()
      if (next === undefined || batch === undefined) break
      this.#waiting.delete(next)
      if (next.batches.length > 0) this.#waiting.add(next)
      this.#run(next, batch)
    }
    if (this.#waiting.size === 0) this.#spareHolder()
    else this.#eviction ??= setTimeout(() => this.#evictHolder(), this.#options.idleTransactionMs)
  }

  #run(connection: Connection, batch: ReadonlyArray<Buffer>): void {
    const reply: Array<Buffer> = []
    const notifications: Array<Buffer> = []
    const commands = new Set<string>()
    for (const message of this.#backend.run(batch)) {
      const type = typeOf(message)
      if (type === "C") commands.add(stringAt(message, headerBytes))
      if (type === "A") notifications.push(message)
      else reply.push(message)
    }
    if (commands.has("DISCARD ALL")) this.#listeners.forget(connection)
    if (commands.has("LISTEN") || commands.has("UNLISTEN")) this.#listeners.record(connection, sqlOf(batch))
    for (const notification of notifications) this.#listeners.deliver(notification)
    connection.socket.write(Buffer.concat(reply))

    const transaction = this.#backend.transaction()
    if ((commands.has("UNLISTEN") || commands.has("DISCARD ALL")) && transaction !== "failed") {
      this.#backend.query(this.#listeners.listenToAll())
    }
    this.#settingsChanged ||= commands.has("SET")
    if (transaction === "none") this.#release()
    else this.#holder = connection
  }

  #release(): void {
    this.#holder = undefined
    this.#spareHolder()
    // One client's `SET synchronous_commit` or `SET search_path` must not become everyone's.
    if (this.#settingsChanged) this.#backend.query("RESET ALL; RESET ROLE")
    this.#settingsChanged = false
  }

  #spareHolder(): void {
    clearTimeout(this.#eviction)
    this.#eviction = undefined
  }

  #evictHolder(): void {
    this.#holder?.refuse(
      "25P03",
      `transaction rolled back: it was idle for ${this.#options.idleTransactionMs / 1000} s while another ` +
        "connection waited for the embedded database, which runs one transaction at a time"
    )
  }
}
