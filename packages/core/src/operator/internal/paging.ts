/** What every listing takes. */
import * as Effect from "effect/Effect"
import { Engine, InvalidInput } from "../../engine/index.js"
import { DEFAULT_LIMIT, MAX_LIMIT } from "../Search.js"

export interface Paging {
  /** Default 50, at most 1000. */
  readonly limit?: number | undefined
  /** The `next` of the page before. */
  readonly cursor?: string | undefined
}

/** Gives the page's size. */
export const checkPage = ({ cursor, limit = DEFAULT_LIMIT }: Paging): Effect.Effect<number, InvalidInput> =>
  Number.isInteger(limit) && limit >= 1 && limit <= MAX_LIMIT
    ? Effect.as(Engine.checkText("cursor", cursor, 200), limit)
    : new InvalidInput({ message: `A page's limit is a whole number from 1 to ${MAX_LIMIT}.` })
