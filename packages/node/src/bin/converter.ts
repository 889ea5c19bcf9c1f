/** The process behind NodeConverter. */
import type { Format } from "../converter/child/format.js"
import { serve } from "../converter/child/serve.js"
import { sniff } from "../converter/child/sniff.js"
import { Failure, lazily } from "../converter/failure.js"

const unsupported = (mediaType: string | undefined): Failure =>
  new Failure(
    "unsupported_type",
    `The file's type is ${mediaType ?? "unknown"}. Supported types are PDF, JPEG, PNG, WebP, GIF and TIFF.`
  )

serve((setup) => {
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

  return async ({ operation }, input) => {
    const mediaType = await sniff(input)
    const format = await formats.get(mediaType)?.()
    if (format === undefined) throw unsupported(mediaType)
    switch (operation) {
      case "validate":
        await format.validate(input)
        return { mediaType }
      case "preview":
        return { png: await format.preview(input) }
      case "metadata":
        return { mediaType, bytes: input.bytes, ...(await format.metadata(input)) }
    }
  }
})
