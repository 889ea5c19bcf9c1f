/** Finds a token, and keeps it once the server has accepted it. */
import { messageOf, request } from "./api.js"
import { go } from "./route.js"
import { session, TOKEN_KEY } from "./session.js"
import type { Me } from "./types.js"

export const signIn = async (token: string): Promise<void> => {
  if (!/^[!-~]+$/.test(token)) return session.set({ state: "out", message: "A token is ASCII, with no spaces." })
  try {
    const me: Me = await (await request("me", { token })).json()
    localStorage.setItem(TOKEN_KEY, token)
    session.set({ state: "in", token, me })
  } catch (error) {
    session.set({ state: "out", message: messageOf(error) })
  }
}

const takeFromLink = (): string | null => {
  const token = new URLSearchParams(location.hash.slice(1)).get("token")
  if (token !== null) go("#/", "replace")
  return token
}

/** The kept token comes first, so that a link from someone else cannot change who is signed in. */
export const resume = async (): Promise<void> => {
  for (const token of [localStorage.getItem(TOKEN_KEY), takeFromLink()]) {
    if (token && session.get().state !== "in") await signIn(token)
  }
  if (session.get().state === "checking") session.set({ state: "out" })
}

addEventListener("hashchange", () => location.hash.startsWith("#token=") && resume())
