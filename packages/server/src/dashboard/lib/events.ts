/** Server-sent events, read with fetch since EventSource can send no header. Each only says that it is time to look. */
import { useEffect, useState } from "preact/hooks"
import { request } from "./api.js"
import { useCell } from "./cell.js"
import { refresh, sleep, visible } from "./live.js"

const RECONNECT_MS = 2000

export type Connection = "connecting" | "live" | "reconnecting"

const listen = async (signal: AbortSignal, onOpen: () => void): Promise<void> => {
  const reader = (await request("events/stream?after=latest", { signal })).body?.getReader()
  onOpen()
  while (reader && !(await reader.read()).done) refresh()
}

const keepListening = async (signal: AbortSignal, report: (state: Connection) => void): Promise<void> => {
  while (!signal.aborted) {
    await listen(signal, () => report("live")).catch(() => {})
    if (!signal.aborted) report("reconnecting")
    await sleep(RECONNECT_MS)
  }
}

export const useEvents = (): Connection => {
  const [state, setState] = useState<Connection>("connecting")
  const isVisible = useCell(visible)
  useEffect(() => {
    const stop = new AbortController()
    if (isVisible) void keepListening(stop.signal, setState)
    return () => stop.abort()
  }, [isVisible])
  return state
}
