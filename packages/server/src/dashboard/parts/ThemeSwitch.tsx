/** The theme follows the system's, until someone asks for the other. */
import type { VNode } from "preact"

const KEY = "docflow.theme"

const apply = (): void => {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? ""
}
apply()

const toggle = (): void => {
  if (localStorage.getItem(KEY)) localStorage.removeItem(KEY)
  else localStorage.setItem(KEY, matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark")
  apply()
}

export const ThemeSwitch = (): VNode => (
  <button type="button" class="quiet" title="Light or dark" aria-label="Light or dark" onClick={toggle}>
    <svg viewBox="0 0 16 16" width="14" height="14" aria-hidden="true">
      <circle cx="8" cy="8" r="7" fill="none" stroke="currentColor" stroke-width="1.5" />
      <path d="M8 1a7 7 0 0 1 0 14z" fill="currentColor" />
    </svg>
  </button>
)
