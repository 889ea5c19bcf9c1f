/** Where dead letters that were over the cap are in the blob store, so that erasure can find them by prefix. */
import * as Effect from "effect/Effect"
import { sha256 } from "./digests.js"

const EXPORTED_LETTERS = "dead-letters/"

export const lettersOfDocument = (document: string): string => `${EXPORTED_LETTERS}${document}/`

/** By tenant, since a job's run is pruned in time. A tenant's name may be any text, so the key has its digest. */
export const lettersOfJobs = (tenant: string | undefined): Effect.Effect<string> =>
  tenant === undefined
    ? Effect.succeed(`${EXPORTED_LETTERS}jobs/`)
    : Effect.map(sha256(tenant), (digest) => `${EXPORTED_LETTERS}jobs-${digest}/`)
