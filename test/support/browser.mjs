// Finds and starts the system's Chromium. Playwright downloads no browser of its own here.
import { chromium } from "playwright-core"
import { findProgram } from "./path.mjs"

export const chromiumPath = findProgram(["chromium", "chromium-browser", "google-chrome"])

/** With these it contacts nothing but the pages that it is sent to. */
const QUIET =
  "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"

export function launchBrowser() {
  if (!chromiumPath) throw new Error("There is no chromium on PATH. On Debian: apt-get install chromium")
  return chromium.launch({ executablePath: chromiumPath, args: QUIET.split(" ") })
}
