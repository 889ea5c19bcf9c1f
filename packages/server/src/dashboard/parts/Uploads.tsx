/** Takes files from a picker, or dropped anywhere on the page, and shows how each is getting on. */
import type { VNode } from "preact"
import { useEffect, useRef, useState } from "preact/hooks"
import { useCell } from "../lib/cell.js"
import { bytes, count, unmasked } from "../lib/format.js"
import { linkTo } from "../lib/route.js"
import { may } from "../lib/session.js"
import { clearFinished, isUnderway, type Upload, upload, uploads } from "../lib/uploads.js"
import { Panel } from "./Page.js"
import { Status } from "./Values.js"

const useDrop = (): boolean => {
  const [over, setOver] = useState(false)
  useEffect(() => {
    const stop = new AbortController()
    const on = (type: "dragover" | "dragleave" | "drop", handle: (event: DragEvent) => void): void =>
      addEventListener(
        type,
        (event) => {
          if (!event.dataTransfer?.types.includes("Files")) return
          event.preventDefault()
          handle(event)
        },
        { signal: stop.signal }
      )
    on("dragover", () => setOver(true))
    on("dragleave", ({ relatedTarget }) => setOver(relatedTarget !== null))
    on("drop", ({ dataTransfer }) => {
      setOver(false)
      upload(dataTransfer?.files ?? [])
    })
    return () => stop.abort()
  }, [])
  return over
}

export const UploadButton = (): VNode => {
  const picker = useRef<HTMLInputElement>(null)
  const take = (input: HTMLInputElement): void => {
    upload(input.files ?? [])
    input.value = ""
  }
  return (
    <>
      <span class="muted extra">Drop files anywhere, or</span>
      <button type="button" class="primary" onClick={() => picker.current?.click()}>
        Upload
      </button>
      <input ref={picker} type="file" multiple hidden onChange={({ currentTarget }) => take(currentTarget)} />
      {useDrop() && <div class="drop">Drop to upload</div>}
    </>
  )
}

const Row = ({ document, error, file, sent, state }: Upload): VNode => (
  <li>
    <span class="clip">
      {document && may("status") ? (
        <a href={linkTo("documents", document)}>{unmasked(file.name)}</a>
      ) : (
        unmasked(file.name)
      )}
    </span>
    <span class="muted">{error ?? document ?? <progress value={sent} aria-label={file.name} />}</span>
    <span class="muted end">{bytes(file.size)}</span>
    <Status state={state} />
  </li>
)

export const UploadList = (): VNode | null => {
  const all = useCell(uploads)
  if (all.length === 0) return null
  const accepted = all.filter(({ state }) => state === "accepted").length
  const clear = !all.every(isUnderway) && (
    <button type="button" class="quiet" onClick={clearFinished}>
      Clear finished
    </button>
  )
  return (
    <Panel title="Uploads" note={`${count(accepted)} of ${count(all.length)} accepted`} actions={clear}>
      <ul class="uploads">
        {all.map((each) => (
          <Row key={each.id} {...each} />
        ))}
      </ul>
    </Panel>
  )
}
