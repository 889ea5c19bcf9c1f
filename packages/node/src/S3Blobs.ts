/**
 * Blobs in a bucket of S3, or of a server that speaks its protocol. A blob is the object at `<prefix>/<key>`.
 * Beside the blobs are `.aside` (invalid artifacts that were replaced) and `.probe-*` (test the server at start).
 */
import { Blobs } from "docflow"
import type * as Config from "effect/Config"
import type { ConfigError } from "effect/ConfigError"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { hasCode } from "./internal/blobs/disk.js"
import { type Options, parseLocation, URL_RULE } from "./internal/s3/location.js"

export type { Options } from "./internal/s3/location.js"

const PACKAGES = "@aws-sdk/client-s3 @aws-sdk/lib-storage @aws-sdk/s3-request-presigner"

const unavailable = (message: string): Blobs.BlobError => new Blobs.BlobError({ reason: "blobs_unavailable", message })

// The AWS client is optional to install and slow to load, so nothing imports it until it is needed.
const implementation = Effect.tryPromise({
  try: () => import("./internal/s3/service.js"),
  catch: (error) =>
    unavailable(
      hasCode(error, ["ERR_MODULE_NOT_FOUND", "MODULE_NOT_FOUND"])
        ? `Blobs in S3 need the AWS client. Where docflow is installed, run: npm install ${PACKAGES}`
        : `The AWS client did not load (${String(error)}). Install ${PACKAGES} again.`
    )
})

/** Fails if the bucket cannot be written, or if its server ignores the conditions on writes. */
export const make = (options: Options): Effect.Effect<Blobs.Service, Blobs.BlobError, Scope.Scope> => {
  const location = parseLocation(options.url)
  if (location === undefined) return Effect.fail(unavailable(`The URL of the blobs ${URL_RULE}`))
  return Effect.flatMap(implementation, ({ makeService }) => makeService(location, options))
}

/** Blobs under `options.url`. */
export const layer = (options: Options): Layer.Layer<Blobs.Blobs, Blobs.BlobError> =>
  Layer.scoped(Blobs.Blobs, make(options))

/** The same, with the URL from a Config. */
export const layerConfig = (url: Config.Config<string>): Layer.Layer<Blobs.Blobs, Blobs.BlobError | ConfigError> =>
  Layer.unwrapEffect(Effect.map(url, (url) => layer({ url })))
