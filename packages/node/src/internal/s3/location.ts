/** Says which bucket, without the AWS client. */
import { Blobs } from "docflow"
import type * as Redacted from "effect/Redacted"

/** What is left out comes from the AWS client's own settings: its variables, its files, or the machine's role. */
export interface Options {
  /** `s3://bucket/prefix`. The prefix may be left out. */
  readonly url: string
  readonly endpoint?: string | undefined
  readonly region?: string | undefined
  /** Whether the bucket's name goes in the path, and not in the host. By default, only with an endpoint. */
  readonly forcePathStyle?: boolean | undefined
  readonly credentials?: { readonly accessKeyId: string; readonly secretAccessKey: Redacted.Redacted } | undefined
}

export interface Location {
  readonly url: string
  readonly bucket: string
  /** Empty, or ends in a slash. */
  readonly prefix: string
}

export const URL_RULE =
  'must look like s3://bucket/prefix, in letters, digits, "_", "-" and ".". Credentials and the endpoint go in the AWS_ variables.'

export const parseLocation = (text: string): Location | undefined => {
  const path = /^s3:\/\/(.+?)\/?$/i.exec(text)?.[1]
  if (path === undefined || !Blobs.isKey(path)) return undefined
  const [bucket = "", ...folders] = path.split("/")
  return { url: `s3://${path}`, bucket, prefix: folders.map((folder) => `${folder}/`).join("") }
}
