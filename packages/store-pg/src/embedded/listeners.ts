/** Who listens to what. The backend has one set of channels for everyone, so each client's own is kept here. */
import type { Connection } from "./connection.js"
import { headerBytes, stringAt } from "./protocol.js"

const command = /\b(un)?listen\b\s*(?:"((?:[^"]|"")+)"|(\*|[\w$\P{ASCII}]+))/giu

/** Postgres cuts names to 63 bytes, between characters. */
const truncate = (name: string): string => name.slice(0, new TextEncoder().encodeInto(name, new Uint8Array(63)).read)

/** A listener that has stopped reading is dropped, before it fills the owner's memory. */
const maxUnreadBytes = 64 * 1024 * 1024

export class Listeners {
  readonly #channels = new Map<Connection, Set<string>>()

  /** Notes the LISTEN and UNLISTEN commands in SQL that has run. */
  record(connection: Connection, sql: string): void {
    const channels = this.#channels.getOrInsert(connection, new Set())
    for (const [, un, quoted, bare = ""] of sql.matchAll(command)) {
      const channel = truncate(quoted?.replaceAll('""', '"') ?? bare.replace(/[A-Z]/g, (c) => c.toLowerCase()))
      if (un === undefined) channels.add(channel)
      else if (bare === "*") channels.clear()
      else channels.delete(channel)
    }
  }

  forget(connection: Connection): void {
    this.#channels.delete(connection)
  }

  /** SQL that makes the backend listen to every channel that some client wants. */
  listenToAll(): string {
    const wanted = new Set([...this.#channels.values()].flatMap((channels) => [...channels]))
    return [...wanted].map((channel) => `LISTEN "${channel.replaceAll('"', '""')}";`).join("")
  }

  deliver(notification: Buffer): void {
    const channel = stringAt(notification, headerBytes + 4)
    for (const [connection, channels] of this.#channels) {
      if (!channels.has(channel)) continue
      if (connection.socket.writableLength > maxUnreadBytes) connection.socket.destroy()
      else connection.socket.write(notification)
    }
  }
}
