/** The dashboard's files. They hold no data, so they need no token. */
import { readFile } from "node:fs/promises"
import { createRequire } from "node:module"
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Response from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' blob:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'"
].join("; ")

const ASSETS = { "main.js": "text/javascript", "main.css": "text/css", "icon.svg": "image/svg+xml" }

const file = (name: string, type: string): Effect.Effect<Response.HttpServerResponse> =>
  Effect.map(
    Effect.promise(async () => readFile(createRequire(import.meta.url).resolve(`#dashboard/${name}`))),
    (bytes) => Response.uint8Array(bytes, { contentType: `${type}; charset=utf-8` })
  )

/** Its URLs are relative, so under a prefix its own must end in a slash. */
const page = Effect.flatMap(HttpServerRequest, ({ originalUrl }) => {
  const last = originalUrl.split("?")[0]?.split("/").at(-1)
  if (last) return Effect.succeed(Response.redirect(`./${last}/`))
  return Effect.map(file("index.html", "text/html"), Response.setHeader("content-security-policy", POLICY))
})

export const dashboard: Layer.Layer<never> = HttpApiBuilder.Router.use(
  Effect.fnUntraced(function* (router) {
    yield* router.get("/", page)
    for (const [name, type] of Object.entries(ASSETS)) yield* router.get(`/assets/${name}`, file(name, type))
  })
)
