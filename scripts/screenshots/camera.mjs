// Visits each page in light, in dark and in a narrow window.
import { join } from "node:path"
import { launchBrowser } from "../../test/support/browser.mjs"

const open = (name) => (page) => page.locator("a.entry", { hasText: name }).first().click()

/** Each has an address, and may go on from there. */
const PAGES = {
  overview: ["overview"],
  documents: ["documents"],
  "document-completed": ["documents", open("invoice-1042")],
  "document-failed": ["documents?state=failed&reason=converter_crashed", open("invoice")],
  "document-running": ["documents?state=running", open("annual-report")],
  "document-queued": ["documents?state=queued", open("invoice")],
  "documents-empty": ["documents?reason=none"],
  "document-missing": ["documents/doc_0"],
  "dead-letters": ["dead-letters"],
  jobs: ["jobs"],
  job: ["jobs?name=monthly-statement", open("monthly-statement")],
  cron: ["cron"],
  dialog: ["overview", (page) => page.getByRole("button", { name: "Scale: indexing" }).click()]
}

const LOOKS = { light: ["light", 1360], dark: ["dark", 1360], narrow: ["light", 400] }

async function shoot(page, folder, name) {
  await page.locator("h1").waitFor()
  await page.locator(".loading").first().waitFor({ state: "detached" })
  // For the previews, which load once they are in view.
  await page.waitForTimeout(1000)
  await page.mouse.move(0, 0)
  for (const [look, [colorScheme, width]] of Object.entries(LOOKS).reverse()) {
    await page.setViewportSize({ width, height: 900 })
    await page.emulateMedia({ colorScheme })
    await page.screenshot({
      path: join(folder, `${name}-${look}.png`),
      fullPage: !name.startsWith("documents") && name !== "jobs"
    })
  }
}

export async function photograph(url, token, folder) {
  const browser = await launchBrowser()
  try {
    const page = await browser.newPage({ locale: "en-GB", timezoneId: "UTC" })
    page.on("pageerror", console.error)
    await page.goto(url)
    await shoot(page, folder, "sign-in")
    await page.getByLabel("Token").fill(token)
    await page.keyboard.press("Enter")
    for (const [name, [address, proceed]] of Object.entries(PAGES)) {
      await page.goto(`${url}/#/${address}`)
      await proceed?.(page)
      await shoot(page, folder, name)
    }
  } finally {
    await browser.close()
  }
}
