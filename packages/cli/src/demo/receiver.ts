/** A webhook receiver on loopback that checks signatures, and keeps every delivery without deduplicating. */
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { Webhook } from "standardwebhooks"
import type { Orders } from "./orders.js"

export interface Receiver {
  readonly webhook: Orders["webhook"]
  /** The idempotency key of each delivery. */
  readonly deliveries: ReadonlyArray<string>
}

export const startReceiver: Effect.Effect<Receiver, never, Scope.Scope> = Effect.gen(function* () {
  const secret = `whsec_${randomBytes(32).toString("base64")}`
  const deliveries: Array<string> = []
  const server = createServer(async (request, response) => {
    try {
      new Webhook(secret).verify(await text(request), request.headers as Record<string, string>)
      deliveries.push(String(request.headers["idempotency-key"]))
      response.writeHead(204).end()
    } catch {
      response.writeHead(401).end()
    }
  })
  yield* Effect.acquireRelease(
    Effect.promise(() => once(server.listen(0, "127.0.0.1"), "listening")),
    () => Effect.sync(() => server.close().closeAllConnections())
  )
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`
  return { webhook: { url: Redacted.make(url), secret: Redacted.make(secret) }, deliveries }
})
