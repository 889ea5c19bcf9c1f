/** The client for one bucket, and what its errors mean. */
import { S3Client, S3ServiceException } from "@aws-sdk/client-s3"
import { Blobs, Text } from "docflow"
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { makeHttpsAgent } from "../httpsAgent.js"
import { variable } from "../variable.js"
import type { Location, Options } from "./location.js"

/** How long a connection may be silent. */
export const SILENCE_MS = 60_000
const CONNECT_MS = 10_000

export interface Bucket extends Location {
  readonly client: S3Client
  /** Addresses a key, or one of the store's own objects. */
  readonly at: (name: string) => { readonly Bucket: string; readonly Key: string }
}

const CREDENTIALS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile or role."
const REGION = "Set AWS_REGION to the bucket's region."
const REACH = "Check AWS_REGION and AWS_ENDPOINT_URL, and that the server is up."
/** By the error's name, or else its status: the answer to a HEAD has no body to name it. */
const REMEDIES: Readonly<Record<string, string>> = {
  NoSuchBucket: "Create the bucket, or correct DOCFLOW_BLOBS.",
  403: "Check the credentials, and that they may list, read, write and delete there.",
  CredentialsProviderError: CREDENTIALS,
  InvalidAccessKeyId: CREDENTIALS,
  SignatureDoesNotMatch: CREDENTIALS,
  ExpiredToken: CREDENTIALS,
  PermanentRedirect: REGION,
  AuthorizationHeaderMalformed: REGION,
  RequestTimeTooSkewed: "Set this machine's clock.",
  NotImplemented: "docflow needs a server with conditional writes."
}

const statusOf = (error: unknown): number | undefined =>
  error instanceof S3ServiceException ? error.$metadata.httpStatusCode : undefined

const nameOf = (error: unknown): string => (error instanceof Error ? error.name : "Error")

export const isAbsent = (error: unknown): boolean => statusOf(error) === 404 && nameOf(error) !== "NoSuchBucket"
export const isPastTheEnd = (error: unknown): boolean => statusOf(error) === 416
export const isThrottled = (error: unknown): boolean => statusOf(error) === 429

/** Whether a write's condition did not hold, or another write to the key overtook it. */
export const isOutrun = (error: unknown): boolean =>
  statusOf(error) === 412 || ["ConditionalRequestConflict", "NoSuchKey"].includes(nameOf(error))

export const failure = ({ url }: Location, error: unknown): Blobs.BlobError => {
  if (error instanceof Blobs.BlobError) return error
  const name = nameOf(error)
  // A host with several addresses fails with an error for each, and no message of its own.
  const cause = Text.clean(String(error instanceof AggregateError ? error.errors[0] : error), 300).replace(/\.$/, "")
  if (statusOf(error) === 507 || /QuotaExceeded/.test(name)) {
    return new Blobs.BlobError({
      reason: "disk_full",
      message: `No room for blobs in ${url} (${cause}). Free some space`
    })
  }
  const remedy = REMEDIES[name] ?? REMEDIES[statusOf(error) ?? ""] ?? REACH
  return new Blobs.BlobError({ reason: "blobs_unavailable", message: `Cannot use ${url} (${cause}). ${remedy}` })
}

export type Request<A> = (options: { readonly abortSignal: AbortSignal }) => Promise<A>

export const request = <A>(bucket: Bucket, send: Request<A>): Effect.Effect<A, Blobs.BlobError> =>
  Effect.tryPromise({ try: (abortSignal) => send({ abortSignal }), catch: (error) => failure(bucket, error) })

/** Gives undefined for an error that is `expected`. */
export const requestUnless = <A>(
  bucket: Bucket,
  expected: (error: unknown) => boolean,
  send: Request<A>
): Effect.Effect<A | undefined, Blobs.BlobError> =>
  request(bucket, (options) => send(options).catch((error) => (expected(error) ? undefined : Promise.reject(error))))

/** The client has no variable for this, and few servers other than Amazon's give each bucket a host name. */
const usesPathStyle = Effect.fnUntraced(function* ({ endpoint, forcePathStyle }: Options): Effect.fn.Return<boolean> {
  const forced =
    forcePathStyle ?? Option.getOrUndefined(yield* Effect.option(Config.boolean("AWS_S3_FORCE_PATH_STYLE")))
  return forced ?? Boolean(endpoint ?? (yield* variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")))
})

export const openBucket = Effect.fnUntraced(function* (
  location: Location,
  options: Options
): Effect.fn.Return<Bucket, never, Scope.Scope> {
  const { credentials, endpoint, region } = options
  // With the default of 50 sockets, slow downloads would keep every other request waiting.
  const httpAgent = { keepAlive: true, maxSockets: Number.POSITIVE_INFINITY }
  const httpsAgent = yield* makeHttpsAgent(httpAgent)
  const client = new S3Client({
    ...(endpoint && { endpoint }),
    ...(region && { region }),
    ...(credentials && {
      credentials: { ...credentials, secretAccessKey: Redacted.value(credentials.secretAccessKey) }
    }),
    forcePathStyle: yield* usesPathStyle(options),
    // A write's signature covers the SHA-256 of its body already. A presigned URL would carry an empty body's checksum.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    requestHandler: { connectionTimeout: CONNECT_MS, socketTimeout: SILENCE_MS, httpAgent, httpsAgent }
  })
  yield* Effect.addFinalizer(() => Effect.sync(() => client.destroy()))
  return { ...location, client, at: (name) => ({ Bucket: location.bucket, Key: location.prefix + name }) }
})
