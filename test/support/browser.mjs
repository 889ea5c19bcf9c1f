// Finds and starts the system's Chromium. Playwright downloads no browser of its own here.
import { existsSync } from "node:fs"
import { delimiter, join } from "node:path"
import { chromium } from "playwright-core"

export const chromiumPath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)))
  .find(existsSync)

/** With these it contacts nothing but the pages that it is sent to. */
const QUIET =
  "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"

export function launchBrowser() {
  if (!chromiumPath) throw new Error("There is no chromium on PATH. On Debian: apt-get install chromium")
  return chromium.launch({ executablePath: chromiumPath, args: QUIET.split(" ") })
}
