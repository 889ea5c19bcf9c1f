import { createServer } from "node:http"
import { HttpRouter, HttpServer } from "@effect/platform"
import { NodeHttpServer } from "@effect/platform-node"
import { type Access, Docflow, Telemetry } from "docflow"
import { Server } from "docflow/server"
import { MemoryBlobs, MemoryStore } from "docflow/store-memory"
import { FakeConverter, FakeNotifier } from "docflow/testing"
import { Effect, Layer, Redacted } from "effect"
import type { Browser, Page } from "playwright-core"
import { expect, it } from "vitest"
import { chromiumPath, launchBrowser } from "./support/browser.mjs"

const HOSTILE = `<img src=x onerror="console.error('ran')"> & #1?.pdf`

/** The first preview waits for the gate, and the second fails. */
const installation = (gate: Effect.Effect<void>) => {
  const preview = ({ number }: FakeConverter.Call) => (number === 2 ? FakeConverter.error("memory_limit") : gate)
  const converter = Layer.provideMerge(FakeConverter.layer({ preview }), MemoryBlobs.layer)
  return Layer.mergeAll(
    Layer.provide(Docflow.layer(), Layer.mergeAll(MemoryStore.layer(), converter, FakeNotifier.layer())),
    NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 })
  )
}

const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true })
const link = (page: Page, name: string) => page.getByRole("link", { name })
const reaches = (page: Page, state: string) => page.locator(".badge", { hasText: state }).waitFor()

const visit = async (browser: Browser, url: string, errors: Array<string>) => {
  const page = await browser.newPage()
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()))
  page.on("pageerror", ({ message }) => errors.push(message))
  page.on("request", (request) => request.url().includes("dft_") && errors.push(`A token in ${request.url()}`))
  page.on("request", (request) => /%2F/i.test(request.url()) && errors.push(`A proxy would decode ${request.url()}`))
  await page.goto(url)
  return page
}

const uploadAndWatch = async (page: Page, openGate: () => void) => {
  await link(page, "Documents").click()
  await page.getByText("No documents yet").waitFor()
  const dataTransfer = await page.evaluateHandle((name) => {
    const dropped = new DataTransfer()
    dropped.items.add(new File(["a lease"], name))
    return dropped
  }, HOSTILE)
  await page.dispatchEvent("main", "drop", { dataTransfer })
  await page.getByText("1 of 1 accepted").waitFor()
  await page.getByRole("table").getByText(HOSTILE).click()
  await reaches(page, "running")
  await page.getByText("preview: Attempt 1 has been running").waitFor()
  expect(await page.locator("h1").textContent()).toBe(HOSTILE)
  expect([await button(page, "Cancel").count(), await button(page, "Retry").count()]).toEqual([1, 0])

  openGate()
  await reaches(page, "completed")
  const preview = page.getByAltText("The first page")
  expect(await preview.evaluate((image: HTMLImageElement) => image.decode().then(() => image.naturalWidth))).toBe(6)
  expect(await page.locator("main img").count()).toBe(1)
  const [saved] = await Promise.all([page.waitForEvent("download"), button(page, "Download: input").click()])
  expect(String(await (await saved.createReadStream()).toArray())).toBe("a lease")
  await Promise.all([page.waitForEvent("download"), page.getByLabel(/^Download: metadata.*json$/).click()])
}

const fail = async (page: Page) => {
  await link(page, "Documents").click()
  await page
    .locator("[type=file]")
    .setInputFiles({ name: "huge\u202Efdp.exe", mimeType: "", buffer: Buffer.from("huge") })
  await page.getByRole("link", { name: "failed", exact: true }).click()
  await page.getByRole("row", { name: /huge\uFFFDfdp\.exe.*memory_limit/ }).waitFor()
  await page.keyboard.press("/")
  await page.keyboard.type("<IMG")
  await page.keyboard.press("Enter")
  await page.getByText("No document matches").waitFor()
  expect(new URL(page.url()).hash).toBe("#/documents?state=failed&name=%3CIMG")
  await page.getByRole("link", { name: "all", exact: true }).click()
  await page.getByRole("table").getByText(HOSTILE).waitFor()
  expect(await page.locator("tbody tr").count()).toBe(1)
}

const signIn = async (page: Page, token: string) => {
  await page.getByLabel("Token").fill(token)
  await page.keyboard.press("Enter")
}

const tryLesserTokens = async (page: Page, [reader, tenant, submitter]: ReadonlyArray<string>) => {
  const tabs = () => page.locator(".top nav a").allTextContents()
  await signIn(page, reader)
  await link(page, "doc_2").waitFor()
  expect(await page.locator("main").locator("button, [type=checkbox]").count()).toBe(0)
  await button(page, "Sign out").click()
  await signIn(page, tenant)
  await page.getByText("No dead letters").waitFor()
  expect(await tabs()).toEqual(["Documents", "Dead letters", "Jobs"])
  await button(page, "Sign out").click()
  await signIn(page, submitter)
  await link(page, "Documents").click()
  await page.getByText("Drop files here").waitFor()
  expect(await tabs()).toEqual(["Documents"])
  await page.close()
}

const redriveByKeyboard = async (page: Page) => {
  await link(page, "Dead letters").press("Enter")
  await button(page, "Retry: memory_limit").press("Enter")
  await page.keyboard.type("More memory now")
  await page.keyboard.press("Enter")
  await page.getByText("Retried 1 dead letter.").waitFor()
  await page.getByText("No dead letters").waitFor()
  await page.goto(page.url().replace(/#.*/, "#/documents/doc_2"))
  await page.clock.install()
  await page.reload()
  await reaches(page, "completed")
  await page.getByText(/retried at preview by operator\s+More memory now/).waitFor()
}

/** A proxy's timeout or rate limit passes, so the page must go on asking. */
const outlastProxy = async (page: Page, errors: Array<string>) => {
  const seen = errors.length
  for (const status of [408, 429]) {
    await page.route("**/api/documents/doc_2", (route) => route.fulfill({ status }), { times: 1 })
    const notice = page.getByText(`status ${status}. This is the last that could be read.`)
    for (const count of [1, 0]) {
      await expect.poll(() => page.clock.runFor(500).then(() => notice.count()), { timeout: 30_000 }).toBe(count)
    }
  }
  expect(errors.splice(seen)).toEqual([expect.stringContaining("408"), expect.stringContaining("429")])
}

const hide = async (page: Page) => {
  await page.locator(".top").getByText("live").waitFor()
  const closed = page.waitForEvent("requestfailed", (request) => request.url().includes("events/stream"))
  await page.evaluate(() => {
    Object.defineProperty(document, "hidden", { value: true })
    document.dispatchEvent(new Event("visibilitychange"))
  })
  await closed
  await page.evaluate(() => {
    window.fetch = () => Promise.reject(console.error("A hidden tab made a request."))
  })
  await page.clock.runFor(60_000)
}

// CI installs Chromium, so there the test fails without it.
it.runIf(chromiumPath || process.env.CI)("uploads a file, watches it complete, and redrives a failure", () => {
  const gate = Effect.unsafeMakeLatch()
  return Effect.gen(function* () {
    const docflow = yield* Docflow.Docflow
    yield* HttpServer.serveEffect(HttpRouter.mountApp(HttpRouter.empty, "/ops/docflow", yield* Server.make()))
    yield* Effect.forkScoped(docflow.work({ grace: 0 }))
    const url = yield* HttpServer.addressFormattedWith((origin) => Effect.succeed(`${origin}/ops/docflow`))
    const token = (name: string, role: Access.Role, tenant?: string) =>
      Effect.map(docflow.tokens.create({ name, roles: [role], tenant }), ({ secret }) => Redacted.value(secret))
    const [operator, ...lesser] = yield* Effect.all([
      token("operator", "operate"),
      token("reader", "read"),
      token("shop", "operate", "north"),
      token("scanner", "submit")
    ])
    const browser = yield* Effect.acquireRelease(Effect.promise(launchBrowser), (it) =>
      Effect.promise(() => it.close())
    )

    yield* Effect.promise(async () => {
      const errors: Array<string> = []
      const page = await visit(browser, `${url}#token=${operator}`, errors)
      await button(page, "Pause: conversion").waitFor()
      expect(page.url()).toBe(`${url}/#/`)
      await uploadAndWatch(page, () => gate.unsafeOpen())
      await fail(page)

      await tryLesserTokens(await visit(browser, `${url}/#/dead-letters`, errors), lesser)
      await redriveByKeyboard(page)
      await outlastProxy(page, errors)
      await hide(page)
      expect([errors, await page.context().cookies()]).toEqual([[], []])
    })
  }).pipe(
    Effect.scoped,
    Effect.provide(installation(gate.await)),
    Effect.provideService(Telemetry.LogOutcomes, false),
    Effect.runPromise
  )
})
