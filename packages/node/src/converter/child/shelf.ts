/** The documents that a child keeps open, so that its next request about the same file does not parse it again. */
import type { Converter } from "docflow"
import { Failure } from "../failure.js"
import { KEPT_OPEN } from "../limits.js"
import type { Opened } from "./format.js"
import { fileInput, type Input, type OpenInput } from "./input.js"

/** After this long without a request, an idle child holds no file, which may since have been deleted. */
const IDLE_MS = 5000

export interface Shelved extends Opened {
  readonly mediaType: string
}

interface Entry {
  readonly input: OpenInput
  readonly document: Shelved
}

/** Calls must not overlap. */
export type Shelf = <A>(source: Converter.Source, use: (document: Shelved) => Promise<A>) => Promise<A>

const close = ({ document, input }: Entry): void => {
  document.close?.()
  input.close()
}

export const makeShelf = (open: (input: Input) => Promise<Shelved>): Shelf => {
  /** The last used is last. */
  const entries: Array<Entry> = []
  let expiry: NodeJS.Timeout | undefined

  const take = async ({ bytes, path }: Converter.Source): Promise<Entry> => {
    const input = fileInput(path, bytes)
    const index = entries.findIndex((entry) => entry.input.path === path)
    const [found] = index === -1 ? [] : entries.splice(index, 1)
    if (found && input.stamp !== undefined && found.input.stamp === input.stamp) {
      input.close()
      return found
    }
    if (found) close(found)
    try {
      if (bytes === 0) throw new Failure("corrupt", "The file is empty.")
      return { input, document: await open(input) }
    } catch (error) {
      input.close()
      throw error
    }
  }

  return async (source, use) => {
    clearTimeout(expiry)
    try {
      const entry = await take(source)
      entries.push(entry)
      entries.splice(0, entries.length - KEPT_OPEN).forEach(close)
      return await use(entry.document)
    } finally {
      expiry = setTimeout(() => entries.splice(0).forEach(close), IDLE_MS).unref()
    }
  }
}
