/** Answers with a document's bytes, which a browser must never run. */
import { IncomingMessage } from "node:http"
import type { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Response from "@effect/platform/HttpServerResponse"
import type { Blobs, Docflow } from "docflow"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { problem } from "../api/Problem.js"
import { respond } from "./problems.js"

/** Everything else, and every input, is plain bytes. */
const INERT_TYPES: ReadonlyMap<string, string> = new Map(
  Object.entries({
    png: "image/png",
    webp: "image/webp",
    jpg: "image/jpeg",
    json: "application/json",
    txt: "text/plain; charset=utf-8"
  })
)

const typeOf = ({ filename, isInput }: Docflow.File): string => {
  const [, extension = ""] = /\.(\w+)$/.exec(filename) ?? []
  return (isInput ? undefined : INERT_TYPES.get(extension)) ?? "application/octet-stream"
}

/** RFC 6266: a plain name for old clients, and the real one percent-encoded. */
const dispositionOf = (filename: string): string => {
  const name = filename.replace(/[\p{Cc}\p{Bidi_Control}/\\]/gu, "_")
  const encoded = encodeURIComponent(name).replace(/['()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`)
  return `attachment; filename="${name.replace(/[^\w. -]/g, "_")}"; filename*=UTF-8''${encoded}`
}

/** Undefined for anything but one well-formed range, to which the answer is the whole. It is empty if past the end. */
const rangeOf = (header: string | undefined, bytes: number): Blobs.Range | undefined => {
  const [, first, last] = /^bytes=(\d*)-(\d*)$/i.exec(header ?? "") ?? []
  if (!first) return last ? { start: Math.max(bytes - Number(last), 0), end: bytes - 1 } : undefined
  if (last && Number(last) < Number(first)) return undefined
  return { start: Number(first), end: Math.min(last ? Number(last) : bytes, bytes - 1) }
}

const matches = (header: string | undefined, etag: string): boolean =>
  (header ?? "").split(",").some((each) => ["*", etag, `W/${etag}`].includes(each.trim()))

/** The status has gone out, so only a broken connection tells the client at once that no more is coming. */
const cutOff = ({ source }: HttpServerRequest, { message }: Blobs.BlobError): Effect.Effect<void> =>
  Effect.map(Effect.logError(`A download failed: ${message}`), () => {
    if (source instanceof IncomingMessage) source.socket.destroy()
  })

export const download = Effect.fnUntraced(function* (
  request: HttpServerRequest,
  file: Docflow.File
): Effect.fn.Return<Response.HttpServerResponse, Blobs.BlobError> {
  const { headers: asked, method } = request
  const etag = `"${file.digest}"`
  const validators = { etag, "cache-control": "private, no-cache", vary: "authorization" }
  if (matches(asked["if-none-match"], etag)) return Response.empty({ status: 304, headers: validators })
  const range = (asked["if-range"] ?? etag) === etag ? rangeOf(asked.range, file.bytes) : undefined
  if (range && range.start > range.end) {
    const refusal = respond(problem("range_not_satisfiable", `The file has ${file.bytes} bytes.`))
    return Response.setHeader(refusal, "content-range", `bytes */${file.bytes}`)
  }
  const headers = {
    ...validators,
    "accept-ranges": "bytes",
    "content-type": typeOf(file),
    "content-disposition": dispositionOf(file.filename),
    "content-length": String(range ? range.end - range.start + 1 : file.bytes),
    ...(range && { "content-range": `bytes ${range.start}-${range.end}/${file.bytes}` })
  }
  const status = range ? 206 : 200
  return method === "HEAD"
    ? Response.empty({ status, headers })
    : Response.stream(
        Stream.tapError(yield* file.open(range), (error) => cutOff(request, error)),
        { status, headers }
      )
})
