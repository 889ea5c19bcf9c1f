import { SECRET } from "../world/world.js"
import type { Check } from "./check.js"

const MAX_TEXT_LENGTH = 4000
// biome-ignore lint/suspicious/noControlCharactersInRegex: Postgres cannot store NUL
const UNFIT = /[\u0000\p{Surrogate}]/u

const someText = (value: unknown, test: (text: string) => boolean): boolean =>
  typeof value === "string"
    ? test(value)
    : typeof value === "object" && value !== null && Object.values(value).some((inner) => someText(inner, test))

const isContent = (text: string) => text.includes(SECRET)
const isUnfit = (text: string) => text.length > MAX_TEXT_LENGTH || UNFIT.test(text)

export const noContent: Check = {
  guarantee: "12 no document content",
  watch: (_world, demand) => ({
    logged: ({ text }) => demand(!isContent(text), () => `A log line holds a document's content: ${text}`),
    changed: ({ after: { results, run }, attempts, entries }) => {
      if (entries.length === 0) return
      demand(!someText([run, entries], isContent), () => `The run or ledger of ${run.id} holds a document's content.`)
      const written = [run, entries, attempts.map(({ stage }) => results[stage])]
      demand(!someText(written, isUnfit), () => `${run.id} holds text that is unbounded, or unfit for Postgres.`)
    }
  })
}
