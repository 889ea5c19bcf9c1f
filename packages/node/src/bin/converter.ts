/** The process behind NodeConverter. */

import { answer } from "../converter/child/answer.js"
import { serve } from "../converter/child/serve.js"
import { makeShelf } from "../converter/child/shelf.js"
import { sniff } from "../converter/child/sniff.js"
import { Failure, lazily } from "../converter/failure.js"
import type { Request } from "../converter/protocol.js"

const unsupported = (mediaType: string | undefined): Failure =>
  new Failure(
    "unsupported_type",
    `The file's type is ${mediaType ?? "unknown"}. Supported types are PDF, JPEG, PNG, WebP, GIF, TIFF, HEIC, AVIF, ` +
      "docx, xlsx, pptx, odt, ods, odp, doc, xls, ppt, RTF, plain text, CSV and Markdown."
  )

serve<Request>((setup) => {
  const pdf = lazily("PDFium", async () => (await import("../converter/pdf/format.js")).make(setup))
  const image = lazily("sharp", async () => (await import("../converter/image/format.js")).make(setup))
  const office = lazily("the office reader", async () =>
    (await import("../converter/office/format.js")).make(setup, pdf)
  )
  const text = lazily("the text renderer", async () => (await import("../converter/text/format.js")).make(setup))
  const formats = { pdf, image, office, text }

  const shelf = makeShelf(async (input) => {
    const { family, mediaType } = await sniff(input)
    if (mediaType === undefined || family === undefined) throw unsupported(mediaType)
    const format = await formats[family]()
    return { mediaType, ...(await format.open(input)) }
  })
  return (request) => shelf(request, (document) => answer(request, document))
})
