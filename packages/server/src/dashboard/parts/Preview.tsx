/** A document's preview, fetched with the token once it scrolls into view. */
import type { VNode } from "preact"
import { useEffect, useRef, useState } from "preact/hooks"
import { objectUrl } from "../lib/api.js"
import { pathOf } from "../lib/route.js"
import type { Doc } from "../lib/types.js"

export const Preview = ({ doc, size }: { readonly doc: Doc; readonly size: "thumbnail" | "sheet" }): VNode => {
  const artifact = doc.artifacts.find(
    ({ name, retention, stage }) => stage === "preview" && !name && retention === "kept"
  )
  const path = artifact && pathOf("documents", doc.document, "artifacts", "preview")
  const frame = useRef<HTMLDivElement>(null)
  const [image, setImage] = useState<{ readonly url?: string; readonly failed?: boolean }>({})

  useEffect(() => {
    setImage({})
    if (!path || !frame.current) return
    const stop = new AbortController()
    const load = async (): Promise<void> => {
      watcher.disconnect()
      const url = await objectUrl(path, stop.signal).catch(() => undefined)
      if (url) stop.signal.addEventListener("abort", () => URL.revokeObjectURL(url))
      if (!stop.signal.aborted) setImage(url ? { url } : { failed: true })
    }
    const watcher = new IntersectionObserver((seen) => seen.some((each) => each.isIntersecting) && load())
    watcher.observe(frame.current)
    return () => {
      watcher.disconnect()
      stop.abort()
    }
  }, [path, artifact?.key])

  const extension = /\.(\w{1,4})$/.exec(doc.filename)?.[1]
  const absence = image.failed ? "The preview cannot be read" : path ? "" : "No preview"
  return (
    <div ref={frame} class={size} aria-hidden={size === "thumbnail"}>
      {image.url ? <img src={image.url} alt="The first page" /> : size === "sheet" ? absence : extension}
    </div>
  )
}
