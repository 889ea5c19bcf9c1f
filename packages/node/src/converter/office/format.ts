/** Office files. They are read here for their type and properties, and drawn as the PDF that LibreOffice makes of them. */
import { describe, type Format, type Opened } from "../child/format.js"
import { fileInput } from "../child/input.js"
import { Failure } from "../failure.js"
import type { Setup } from "../protocol.js"
import { identify } from "./identify.js"
import { damaged } from "./kinds.js"
import { type Converted, makeToPdf } from "./to-pdf.js"

const openConverted = async (pdf: Format, { path, remove }: Converted): Promise<Opened> => {
  const input = fileInput(path)
  const opened = await pdf.open(input).catch((error: unknown) => {
    // The process is replaced after this, and its files go with it.
    const isVerdict = error instanceof Failure && error.reason === "corrupt"
    throw isVerdict ? new Failure("converter_crashed", "LibreOffice made a PDF that does not open.") : error
  })
  return {
    ...opened,
    close: () => {
      opened.close?.()
      input.close()
      remove()
    }
  }
}

export const make = (setup: Setup, pdf: () => Promise<Format>): Format => {
  const toPdf = makeToPdf(setup)
  return {
    open: async (input) => {
      const file = await identify(input)
      if (file === undefined) throw damaged()
      let held: { readonly pdf: Opened; readonly firstPageOnly: boolean } | undefined

      const converted = async (firstPageOnly: boolean): Promise<Opened> => {
        if (held && (firstPageOnly || !held.firstPageOnly)) return held.pdf
        const made = await toPdf(input, file, firstPageOnly)
        const former = held
        held = { pdf: await openConverted(await pdf(), made), firstPageOnly }
        former?.pdf.close?.()
        return held.pdf
      }

      return {
        metadata: async () => {
          const { pages, ...description } = await file.facts()
          return { ...(pages ? { pages } : {}), ...describe(description, () => ({})) }
        },
        countPages: async () => (await converted(false)).countPages(),
        render: async (page, size) => (await converted(page === 1)).render(page, size),
        close: () => held?.pdf.close?.()
      }
    }
  }
}
