/** Keeps what a page shows up to date, while its tab is visible. */
import { useEffect, useState } from "preact/hooks"
import { ApiError, messageOf, request } from "./api.js"
import { cell, useCell } from "./cell.js"
import { unmasked } from "./format.js"

const POLL_MS = 2000
const LEAST_REST_MS = 300
/** A read rests this many times as long as it took, so that open dashboards cannot swamp a busy database. */
const REST_FACTOR = 4

export const visible = cell(!document.hidden)
document.addEventListener("visibilitychange", () => visible.set(!document.hidden))

const changes = cell(0)

/** Has everything on the page read again, ahead of its next poll. */
export const refresh = (): void => changes.set(changes.get() + 1)

export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms))

const changeAfter = async (seen: number): Promise<void> => {
  if (changes.get() !== seen) return
  let stop = (): void => {}
  await Promise.race([sleep(POLL_MS), new Promise<void>((resolve) => (stop = changes.watch(resolve)))])
  stop()
}

/** With both, `data` is the last that could be read. */
export interface Live<A> {
  readonly data?: A | undefined
  readonly error?: string | undefined
}

/** Whether asking again would get the same refusal. A proxy's timeout or rate limit passes. */
const isFinal = (error: unknown): boolean =>
  error instanceof ApiError && error.status >= 400 && error.status < 500 && ![408, 429].includes(error.status)

const follow = async <A>(path: string, signal: AbortSignal, show: (live: Live<A>) => void): Promise<void> => {
  while (!signal.aborted) {
    const [seen, began] = [changes.get(), performance.now()]
    try {
      const text = await (await request(path, { signal })).text()
      show({ data: JSON.parse(unmasked(text)), error: undefined })
    } catch (error) {
      if (isFinal(error)) return show({ data: undefined, error: messageOf(error) })
      show({ error: messageOf(error) })
    }
    await sleep(Math.min(Math.max(LEAST_REST_MS, REST_FACTOR * (performance.now() - began)), 30_000))
    await changeAfter(seen)
  }
}

export const useLive = <A>(path: string | undefined): Live<A> => {
  const [state, setState] = useState<Live<A> & { readonly path?: string }>({})
  const isVisible = useCell(visible)
  useEffect(() => {
    if (path === undefined || !isVisible) return
    const stop = new AbortController()
    void follow<A>(path, stop.signal, (live) => {
      if (!stop.signal.aborted) setState((before) => ({ ...(before.path === path && before), ...live, path }))
    })
    return () => stop.abort()
  }, [path, isVisible])
  return state.path === path ? state : {}
}
