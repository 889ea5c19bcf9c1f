// A loopback proxy in front of Postgres that can lose packets, as a dead network does, or move to another server.
import { once } from "node:events"
import { connect, createServer } from "node:net"
import { changed } from "./database.mjs"

export async function startProxy({ defer }, url) {
  const links = new Set()
  let target = Number(new URL(url).port)
  let loses = () => false

  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    const upstream = connect({ host: "127.0.0.1", port: target, allowHalfOpen: true, noDelay: true })
    const link = { sockets: [client, upstream], openedAt: performance.now(), listens: false, dead: false }
    links.add(link)
    // Once it has lost a packet, a connection never carries another, not even the one that closes it.
    const pass = (action) => {
      link.dead ||= loses(link)
      if (!link.dead) action()
    }
    client.on("data", (bytes) => (link.listens ||= /\0listen |^Q.{4}listen /is.test(bytes.toString("latin1"))))
    for (const [from, to] of [link.sockets, link.sockets.toReversed()]) {
      from.on("data", (bytes) => pass(() => to.write(bytes)))
      from.on("end", () => pass(() => to.end()))
      from.on("error", () => pass(() => to.destroy()))
    }
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  const hangUp = () => {
    for (const { sockets } of links) for (const socket of sockets) socket.destroy()
    links.clear()
  }
  defer(() => {
    server.close()
    hangUp()
  })

  return {
    url: changed(url, { port: server.address().port }),
    /** Silences the connections that match, now and later, until `mend`. */
    blackHole: (matches = () => true) => {
      loses = matches
      for (const link of links) link.dead ||= matches(link)
    },
    /** Only new connections work again. */
    mend: () => {
      loses = () => false
    },
    moveTo: (port) => {
      target = Number(port)
    },
    hangUp
  }
}
