/** Requests to the API. The token goes in a header, and every URL is relative to the page. */
import { currentToken, session, TOKEN_KEY } from "./session.js"
import type { Problem } from "./types.js"

export class ApiError extends Error {
  /** 0 if no answer came. */
  readonly status: number

  constructor(status: number, message: string) {
    super(message)
    this.status = status
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error))

/** A proxy may answer in the server's place, with no problem in the body. */
export const refusal = (status: number, problem: Problem | null): ApiError => {
  const message = problem?.detail ?? `The server answered with status ${status}.`
  if (status === 401) {
    localStorage.removeItem(TOKEN_KEY)
    session.set({ state: "out", message })
  }
  return new ApiError(status, message)
}

interface Options extends Pick<RequestInit, "method" | "signal"> {
  readonly json?: object
  readonly token?: string
}

export const request = async (path: string, options: Options = {}): Promise<Response> => {
  const { json, token = currentToken(), ...init } = options
  const response = await fetch(`api/${path}`, {
    ...init,
    headers: { authorization: `Bearer ${token}`, ...(json && { "content-type": "application/json" }) },
    body: json ? JSON.stringify(json) : null
  }).catch(() => Promise.reject(new ApiError(0, "The server cannot be reached.")))
  if (response.ok) return response
  throw refusal(response.status, await response.json().catch(() => null))
}

export const post = async <A>(path: string, json: object = {}): Promise<A> =>
  (await request(path, { method: "POST", json })).json()

/** An address for bytes that need the token. The caller revokes it. */
export const objectUrl = async (path: string, signal: AbortSignal | null = null): Promise<string> =>
  URL.createObjectURL(await (await request(path, { signal })).blob())

export const download = async (path: string, filename: string): Promise<void> => {
  const href = await objectUrl(path)
  Object.assign(document.createElement("a"), { href, download: filename }).click()
  URL.revokeObjectURL(href)
}
