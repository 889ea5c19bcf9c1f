/** Finds page previews. A document's results do not list them: its manifest does. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type * as Blobs from "../Blobs.js"
import { Manifest } from "../Previews.js"
import { checkWhole, type Listed } from "./files.js"
import { PAGES } from "./groups.js"
import type { StoredArtifact } from "./stored.js"

const decode = Schema.decodeSync(Schema.parseJson(Manifest))

/** Each is named after its number, as in `pages/7`. */
export const pagesOf = (
  blobs: Blobs.Service,
  manifest: StoredArtifact
): Effect.Effect<Array<Listed>, Blobs.BlobError> =>
  Effect.zipRight(checkWhole(blobs, manifest), Stream.mkString(Stream.decodeText(blobs.read(manifest.key)))).pipe(
    Effect.map((text) =>
      decode(text).pages.map(({ page, ...artifact }) => ({ stage: PAGES, name: String(page), ...artifact }))
    )
  )

export type FindPage = (manifest: StoredArtifact, wanted: string) => Effect.Effect<Listed | undefined, Blobs.BlobError>

const REMEMBERED = 8

/** By `pages/<number>` or by key. It remembers a few manifests, since pages are fetched one after another. */
export const makeFindPage = (blobs: Blobs.Service): FindPage => {
  const known = new Map<string, ReadonlyMap<string, Listed>>()
  const namesOf = (page: Listed): Array<[string, Listed]> => [
    [page.key, page],
    [`${PAGES}/${page.name}`, page]
  ]
  return Effect.fnUntraced(function* (manifest, wanted) {
    const pages = known.get(manifest.digest) ?? new Map((yield* pagesOf(blobs, manifest)).flatMap(namesOf))
    known.delete(manifest.digest)
    known.set(manifest.digest, pages)
    for (const digest of [...known.keys()].slice(0, -REMEMBERED)) known.delete(digest)
    return pages.get(wanted)
  })
}
