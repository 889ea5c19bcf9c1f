import { expect, it } from "vitest"
import { canStartCluster } from "../../support/postgres.js"
import { audit } from "./audit.mjs"
import { startServer } from "./database.mjs"
import { openSite } from "./site.mjs"
import { makeScope } from "./waiting.mjs"

export const hasSignals = process.platform !== "win32"
export const canBreakPostgres = hasSignals && canStartCluster

export const scenario = (name: string, body: (scope, context) => Promise<void>) =>
  it(name, { timeout: 600_000 }, (context) => {
    const scope = makeScope()
    context.onTestFinished(scope.close, 60_000)
    return body(scope, context)
  })

const file = makeScope()
let server: ReturnType<typeof startServer> | undefined

/** For tests that leave their server running. */
export const sharedServer = () => (server ??= startServer(file))

/** For the `afterAll` of each test file. */
export const stopSharedServer = () => {
  server = undefined
  return file.close()
}

/** An installation in a new database of the shared server. */
export const open = async (scope, options?: object) =>
  openSite(scope, await (await sharedServer()).newDatabase(), options)

/** Waits for the work to end, and holds the installation to every guarantee. */
export const expectSound = async (site) => {
  await site.idle()
  const report = await audit(site)
  expect(report.violations).toEqual([])
  return report
}
