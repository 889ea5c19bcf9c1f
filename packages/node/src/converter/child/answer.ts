/** Answers each kind of request from an open document, whatever its format. */
import type { Request } from "../protocol.js"
import { encode } from "./encode.js"
import type { Shelved } from "./shelf.js"
import { stretchOf } from "./text.js"

export const answer = async (request: Request, document: Shelved): Promise<object> => {
  const { mediaType } = document
  switch (request.operation) {
    case "validate":
      return { mediaType }
    case "preview":
      return { image: await encode(await document.render(request.page, request.size), request) }
    case "metadata":
      return { mediaType, bytes: request.bytes, ...(await document.metadata()) }
    case "countPages":
      return { pages: await document.countPages() }
    case "text":
      return stretchOf(document, request.page, request.maxBytes)
  }
}
