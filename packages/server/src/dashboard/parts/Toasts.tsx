/** Says how an action went. A failure stays until it is dismissed. */
import type { VNode } from "preact"
import { cell, useCell } from "../lib/cell.js"

const SHOWN_MS = 5000

const latest = cell<{ readonly text: string; readonly tone: "good" | "bad" } | undefined>(undefined)

export const toast = (tone: "good" | "bad", text: string): void => {
  const shown = { tone, text }
  latest.set(shown)
  if (tone === "good") setTimeout(() => latest.get() === shown && latest.set(undefined), SHOWN_MS)
}

export const Toasts = (): VNode => {
  const shown = useCell(latest)
  return (
    <div aria-live="polite">
      {shown && (
        <div class={`toast ${shown.tone}`}>
          <span>{shown.text}</span>
          <button type="button" class="quiet" onClick={() => latest.set(undefined)}>
            Dismiss
          </button>
        </div>
      )}
    </div>
  )
}
