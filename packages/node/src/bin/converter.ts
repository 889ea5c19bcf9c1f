/** The process behind NodeConverter. */

import { answer } from "../converter/child/answer.js"
import type { Format } from "../converter/child/format.js"
import { serve } from "../converter/child/serve.js"
import { makeShelf } from "../converter/child/shelf.js"
import { sniff } from "../converter/child/sniff.js"
import { Failure, lazily } from "../converter/failure.js"
import type { Request } from "../converter/protocol.js"

const unsupported = (mediaType: string | undefined): Failure =>
  new Failure(
    "unsupported_type",
    `The file's type is ${mediaType ?? "unknown"}. Supported types are PDF, JPEG, PNG, WebP, GIF and TIFF.`
  )

serve<Request>((setup) => {
  const pdf = lazily("PDFium", async () => (await import("../converter/pdf/format.js")).make(setup))
  const image = lazily("sharp", async () => (await import("../converter/image/format.js")).make(setup))
  const formats = new Map<string | undefined, () => Promise<Format>>([
    ["application/pdf", pdf],
    ["image/jpeg", image],
    ["image/png", image],
    ["image/webp", image],
    ["image/gif", image],
    ["image/tiff", image]
  ])

  const shelf = makeShelf(async (input) => {
    const mediaType = await sniff(input)
    const format = await formats.get(mediaType)?.()
    if (mediaType === undefined || format === undefined) throw unsupported(mediaType)
    return { mediaType, ...(await format.open(input)) }
  })
  return (request) => shelf(request, (document) => answer(request, document))
})
