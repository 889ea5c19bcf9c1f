/** Who is signed in, and what they may do. */
import { cell } from "./cell.js"
import type { Call, Me } from "./types.js"

export type Session =
  | { readonly state: "checking" }
  | { readonly state: "out"; readonly message?: string }
  | { readonly state: "in"; readonly token: string; readonly me: Me }

export const session = cell<Session>({ state: "checking" })

/** Installations under different prefixes of one origin each have their own. */
export const TOKEN_KEY = `docflow.token:${location.pathname}`

export const currentToken = (): string => {
  const now = session.get()
  return now.state === "in" ? now.token : ""
}

/** Only decides what is offered. The server checks every call. */
export const may = (call: Call): boolean => {
  const now = session.get()
  return now.state === "in" && now.me.may.includes(call)
}

export const isTenant = (): boolean => {
  const now = session.get()
  return now.state === "in" && now.me.tenant !== undefined
}

/** Reloads, so that nothing which was read with the token stays in memory. */
export const signOut = (): void => {
  localStorage.removeItem(TOKEN_KEY)
  location.reload()
}

// Another tab has signed in or out.
addEventListener("storage", ({ key }) => key === TOKEN_KEY && location.reload())
