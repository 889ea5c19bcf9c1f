/** Sends files a few at a time, and goes on while other pages are shown. */
import { messageOf, refusal } from "./api.js"
import { cell } from "./cell.js"
import { refresh } from "./live.js"
import { withQuery } from "./route.js"
import { currentToken } from "./session.js"
import type { Doc } from "./types.js"

/** A browser opens six connections to a server, and the page needs the rest. */
const AT_ONCE = 2

export interface Upload {
  readonly id: number
  readonly file: File
  readonly token: string
  readonly state: "waiting" | "sending" | "accepted" | "refused"
  /** From 0 to 1. */
  readonly sent: number
  readonly document?: string
  readonly error?: string
}

export const uploads = cell<ReadonlyArray<Upload>>([])
let lastId = 0

export const isUnderway = ({ state }: Upload): boolean => state === "waiting" || state === "sending"

const update = (id: number, patch: Partial<Upload>): void =>
  uploads.set(uploads.get().map((each) => (each.id === id ? { ...each, ...patch } : each)))

/** Fetch cannot report an upload's progress. */
const send = ({ file, id, token }: Upload): Promise<Doc> =>
  new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest()
    xhr.open("POST", withQuery("api/documents", { filename: file.name }))
    xhr.setRequestHeader("authorization", `Bearer ${token}`)
    xhr.setRequestHeader("content-type", "application/octet-stream")
    xhr.responseType = "json"
    xhr.upload.onprogress = ({ loaded, total }) => update(id, { sent: total && loaded / total })
    xhr.onload = () => (xhr.status < 300 ? resolve(xhr.response) : reject(refusal(xhr.status, xhr.response)))
    xhr.onerror = () => reject(new Error("The connection was lost, or this is a folder and not a file."))
    xhr.send(file)
  })

const startMore = (): void => {
  for (const upload of uploads.get().filter(isUnderway).slice(0, AT_ONCE)) {
    if (upload.state === "sending") continue
    update(upload.id, { state: "sending" })
    void send(upload)
      .then(
        ({ document }) => update(upload.id, { state: "accepted", sent: 1, document }),
        (error) => update(upload.id, { state: "refused", error: messageOf(error) })
      )
      .then(refresh)
      .then(startMore)
  }
}

export const upload = (files: Iterable<File>): void => {
  const token = currentToken()
  const added = Array.from(files, (file): Upload => ({ id: ++lastId, file, token, state: "waiting", sent: 0 }))
  uploads.set([...uploads.get(), ...added])
  startMore()
}

export const clearFinished = (): void => uploads.set(uploads.get().filter(isUnderway))

addEventListener("beforeunload", (event) => uploads.get().some(isUnderway) && event.preventDefault())
