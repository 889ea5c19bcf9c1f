import { afterAll, beforeAll, expect, it } from "vitest"
import { validPdf } from "../fixtures/index.mjs"
import { makeSite, type Running, type Site } from "./support/cli.js"
import { hasPostgres } from "./support/postgres.js"

let site: Site
beforeAll(async () => {
  site = await makeSite(hasPostgres ? "postgres" : "embedded")
  await site.run("migrate")
})
afterAll(() => site.remove())

/** Waits for the worker, and gives a way to find things in what the command has printed by then. */
const started = async ({ child, printed }: Running) => {
  let text = ""
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (more) => (text += more))
  await Promise.all([printed("Listening on"), printed("Serving")])
  return (pattern: RegExp) => pattern.exec(text)?.[0]
}

const URL_FORM = /http:\/\/127\.0\.0\.1:\d+/
const bearing = (token: string) => ({ headers: { authorization: `Bearer ${token}` } })

const stop = ({ child, ended }: Running) => {
  child.kill("SIGTERM")
  return ended
}

it("serves a tenant's document from its upload to its preview, until the token is revoked", async () => {
  const [server, follower] = [site.start(["serve", "--port", "0"]), site.start(["events", "--follow", "--json"])]
  const find = await started(server)
  const url = find(URL_FORM)
  expect(await (await fetch(`${url}/api/me`, bearing(find(/dft_\w+/)))).json()).toMatchObject({ name: "admin" })
  expect(find(/http\S+#\S+/)).toBe(`${url}/#token=${find(/dft_\w+/)}`)
  expect(await (await fetch(url)).text()).toContain("<title>docflow</title>")

  const [token] = (await site.run("tokens", "create", "shop", "--role", "submit,read", "--tenant", "north")).lines
  const sent = { ...bearing(token), method: "POST", body: validPdf() }
  expect((await fetch(`${url}/api/documents?filename=lease.pdf&ref=order-7`, sent)).status).toBe(201)
  await follower.printed("document.completed")
  const preview = await fetch(`${url}/api/documents/doc_1/artifacts/preview`, bearing(token))
  expect(Buffer.from(await preview.arrayBuffer()).toString("latin1", 1, 4)).toBe("PNG")

  const stream = await fetch(`${url}/api/events/stream`, bearing(token))
  expect((await site.run("tokens", "revoke", "shop")).stdout).toContain("name=shop role=submit,read tenant=north")
  expect(await stream.text()).toMatch(/document\.completed.*unauthorized/s)

  const [served, followed] = await Promise.all([stop(server), stop(follower)])
  expect([served.code, followed.code]).toEqual([0, 0])
  expect(followed.json()).toMatchObject([{ position: 1, data: { document: "doc_1", tenant: "north", ref: "order-7" } }])
})

it("gives a worker's metrics to the admin token, and refuses a port that is taken", async () => {
  const worker = site.start(["work", "--metrics-port", "0"], { DOCFLOW_ADMIN_TOKEN: "from-the-environment" })
  const url = (await started(worker))(URL_FORM)
  expect(await (await fetch(`${url}/metrics`, bearing("from-the-environment"))).text()).toContain(
    "docflow_database_up 1"
  )
  expect(await site.run("serve", "--port", new URL(url).port)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("it is in use")
  })
  expect((await stop(worker)).code).toBe(0)
})

it("refuses an admin token that could be guessed, without repeating it", async () => {
  expect(await site.start(["serve", "--port", "0"], { DOCFLOW_ADMIN_TOKEN: "x".repeat(15) }).ended).toMatchObject({
    code: 1,
    stdout: "",
    stderr: "docflow: DOCFLOW_ADMIN_TOKEN could be guessed. Give it 16 characters or more.\n"
  })
})
