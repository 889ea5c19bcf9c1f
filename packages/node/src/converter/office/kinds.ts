/** What is known of an office file before any program opens it. */
import type { Facts } from "../child/format.js"
import { Failure } from "../failure.js"
import type { Zip } from "./zip.js"

/** The part of LibreOffice that opens a file. */
export type Application = "writer" | "calc" | "impress"

export interface OfficeFile {
  readonly mediaType: string
  readonly application: Application
  /** LibreOffice's name for the format. Left to guess, it shows a damaged file's bytes as text. */
  readonly filter: string
  readonly zip?: Zip
  readonly facts: () => Promise<Facts>
}

export const damaged = (): Failure => new Failure("corrupt", "The file is too damaged to open.")

export const locked = (): Failure => new Failure("encrypted_unsupported", "The document needs a password to open.")

/** Damaged properties do not spoil a document. */
export const orNoFacts = (error: unknown): Facts => {
  if (error instanceof RangeError || (error instanceof Failure && error.reason === "corrupt")) return {}
  throw error
}
