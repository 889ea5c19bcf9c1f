/** The optional stages that make a preview of each page, and list those previews in one artifact. */
import * as Effect from "effect/Effect"
import * as Hash from "effect/Hash"
import * as Schema from "effect/Schema"
import { Discard, type Outcome, type Workflow } from "../../engine/index.js"
import * as Previews from "../Previews.js"
import { artifactOf } from "./artifacts.js"
import { converting, type Ports, render } from "./convert.js"
import { groupsOf, MANIFEST, PAGES, totalOf, wantedOf } from "./groups.js"
import type { Input, Manifested, Previewed, Validated } from "./stored.js"

/** It carries the rendering, so that all pages match the preview whatever settings their workers have. */
export const Group = Schema.Struct({
  first: Schema.Number,
  last: Schema.Number,
  mediaType: Schema.String,
  ...Previews.Rendering.fields
})
type Group = typeof Group.Type

interface Earlier {
  readonly validate: typeof Validated.Type
  readonly preview: Pick<typeof Previewed.Type, "paging">
}

export const list = ({ input, results }: Workflow.Attempt<Input, Earlier>): Effect.Effect<Array<Group>, Outcome> => {
  const [wanted, { paging }] = [wantedOf(input), results.preview]
  if (wanted === undefined || paging === undefined) return Effect.succeed([])
  const { count, ...rendering } = paging
  const total = totalOf(wanted, count)
  if (total > Previews.MAX_PAGES) {
    const message = `${total} pages were asked for, over the limit of ${Previews.MAX_PAGES}. Replace the document, with a range of pages.`
    return new Discard({ fault: "environment", reason: "page_limit", message })
  }
  return Effect.succeed(groupsOf(wanted.first, total).map((range) => ({ ...range, ...results.validate, ...rendering })))
}

/** Each page is published as it is made, so a later attempt makes only the rest. */
export const renderGroup = (
  ports: Ports,
  attempt: Workflow.ItemAttempt<Input, Group>
): Effect.Effect<Previews.Manifest, Outcome> =>
  converting(
    ports,
    attempt,
    Effect.fnUntraced(function* (convert) {
      const { first, last, mediaType, ...rendering } = attempt.item
      const folder = Previews.transformOf(ports.converter.transforms.preview, rendering)
      const unnoted = { input: attempt.input, note: () => Effect.void }
      const pages: Array<Previews.Page> = []
      const unreadable: Array<number> = []
      let pagesMade = 0
      for (let page = first; page <= last; page++) {
        const file = `${folder}/${page}.${Previews.EXTENSIONS[rendering.format]}`
        const made = yield* artifactOf(
          ports,
          unnoted,
          [PAGES, file],
          render(ports, convert, mediaType, { ...rendering, page })
        ).pipe(
          // The same bytes complete when no pages are asked for, so one bad page must not reject them.
          Effect.catchIf(
            (outcome) => outcome._tag === "Discard" && outcome.fault === "input",
            () => Effect.succeed(undefined)
          )
        )
        if (made) pages.push({ page, ...made.artifact })
        else unreadable.push(page)
        if (made?.content) pagesMade++
        yield* attempt.note({ firstPage: first, lastPage: page, pagesMade })
      }
      return { pages, unreadable }
    })
  )

const warningsOf = ({ pages, unreadable }: Previews.Manifest, hasPreview: boolean): Array<string> | undefined => {
  if (unreadable.length > 0) return ["pages_unreadable"]
  return pages.length === 0 && hasPreview ? ["pages_out_of_range"] : undefined
}

export const manifest = Effect.fnUntraced(function* (
  ports: Ports,
  attempt: Workflow.Attempt<
    Input,
    Pick<Earlier, "preview"> & { readonly pages: ReadonlyArray<Previews.Manifest> | undefined }
  >
): Effect.fn.Return<typeof Manifested.Type, Outcome> {
  const { pages: groups = [], preview } = attempt.results
  const whole = {
    pages: groups.flatMap(({ pages }) => pages),
    unreadable: groups.flatMap(({ unreadable }) => unreadable)
  }
  const text = JSON.stringify(whole)
  // Named after what it lists, so that pages which are made again never meet an older list.
  const file = `${ports.converter.transforms.preview}-${(Hash.string(text) >>> 0).toString(36)}.json`
  const { artifact } = yield* artifactOf(
    ports,
    attempt,
    [MANIFEST, file],
    Effect.succeed(new TextEncoder().encode(text))
  )
  return { artifact, warnings: warningsOf(whole, preview.paging !== undefined) }
})
