/**
 * An upload service in plain Node, on the embedded database. It has no authentication, so it listens on loopback.
 *
 *   curl --data-binary @fixtures/samples/invoice.pdf "http://127.0.0.1:3000/documents?filename=invoice.pdf&key=invoice"
 *   curl http://127.0.0.1:3000/documents/invoice
 *   curl --output preview.png http://127.0.0.1:3000/documents/invoice/preview
 */
import { createServer, type IncomingMessage, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { pipeline } from "node:stream/promises"
import { InvalidInput, KeyConflict, NotFound, open, TooLarge } from "docflow/promise"

const docflow = await open({ env: true, home: process.env.DOCFLOW_HOME || ".docflow" })
docflow.work()

const sendJson = (response: ServerResponse, status: number, body: unknown): void => {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body))
}

const route = async (request: IncomingMessage, response: ServerResponse): Promise<void> => {
  const { pathname, searchParams } = new URL(request.url ?? "/", "http://localhost")
  const [matched, id, preview] = /^\/documents(?:\/(\w+)(\/preview)?)?$/.exec(pathname) ?? []
  if (!matched || request.method !== (id ? "GET" : "POST")) return sendJson(response, 404, { error: "No such route." })
  if (!id) {
    const { created, document } = await docflow.submit({
      filename: searchParams.get("filename") ?? "upload",
      key: searchParams.get("key") ?? undefined,
      content: request
    })
    return sendJson(response, created ? 201 : 200, document)
  }
  if (!preview) return sendJson(response, 200, await docflow.status(id))
  const png = await docflow.download(id, "preview")
  await pipeline(png, response.writeHead(200, { "content-type": "image/png" }))
}

const STATUSES = [
  [InvalidInput, 400],
  [NotFound, 404],
  [KeyConflict, 409],
  [TooLarge, 413]
] as const

const server = createServer((request, response) =>
  route(request, response).catch((error: Error) => {
    const [, status] = STATUSES.find(([kind]) => error instanceof kind) ?? []
    if (status === undefined) console.error(error)
    if (response.headersSent) response.destroy()
    else sendJson(response, status ?? 500, { error: status ? error.message : "Something went wrong." })
  })
)

server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`)
})

for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => server.close(() => docflow.close()))
