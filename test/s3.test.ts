import { mkdirSync, readdirSync, readFileSync } from "node:fs"
import { describe, expect, it, onTestFinished } from "vitest"
import { validPdf } from "../fixtures/index.mjs"
import { makeSite } from "./support/cli.js"
import { hasPostgres, scratchDatabase } from "./support/postgres.js"
import { makeReceiver } from "./support/receiver.js"
import { hasS3, relay, scratchPrefix } from "./support/s3.js"

/** Has a working folder and a temporary folder of its own. */
const makeMachine = async (settings: Record<string, string>) => {
  const site = await makeSite()
  onTestFinished(site.remove)
  const temporary = site.path(".tmp")
  mkdirSync(temporary)
  const start = (args: Array<string>, more = {}) => site.start(args, { ...settings, TMPDIR: temporary, ...more })
  const copies = () => readdirSync(temporary, { recursive: true }).filter((path) => path.endsWith("blob"))
  return { ...site, start, copies, run: (...args: Array<string>) => start(args).ended }
}

const install = async () => {
  const [prefix, site] = [scratchPrefix(), await makeSite()]
  onTestFinished(site.remove)
  const settings = { DOCFLOW_BLOBS: prefix.url, DOCFLOW_DATABASE_URL: await site.keep(scratchDatabase) }
  const machine = await makeMachine(settings)
  expect((await machine.run("migrate")).code).toBe(0)
  return { prefix, settings, machine }
}

describe.skipIf(!hasS3 || !hasPostgres)("on Postgres and S3", () => {
  it("three workers that share no folder complete a batch while one is killed", async () => {
    const { machine, prefix, settings } = await install()
    const receiver = await machine.keep(makeReceiver())
    const shared = { ...settings, DOCFLOW_WEBHOOK_URL: receiver.url }
    const titles = Array.from({ length: 8 }, (_, n) => `Lease ${n}`)
    machine.write(Object.fromEntries(titles.map((title) => [`in/${title}.pdf`, validPdf({ title })])))
    expect((await machine.start(["submit", "in"], shared).ended).code).toBe(0)

    // The doomed worker's previews reach the bucket, and it never hears so.
    const { endpoint } = await machine.keep(
      relay(
        ({ method, url }, reply) =>
          void (
            method === "PUT" &&
            url?.includes("/preview/") &&
            Object.assign(reply, { write: () => true, end: () => reply })
          )
      )
    )
    const [doomed, ...others] = await Promise.all([1, 2, 3].map(() => makeMachine(shared)))
    const work = ["work", "--until-idle"]
    const victim = doomed.start(work, { AWS_ENDPOINT_URL_S3: endpoint, DOCFLOW_WORKER_LEASE_SECONDS: "4" })
    const preview = async () => (await prefix.keys()).find((key) => key.startsWith("preview/"))
    await expect.poll(preview, { timeout: 60_000 }).toBeDefined()
    const orphan = await preview()
    const survivors = others.map((other) => other.start(work))
    await Promise.all(survivors.map(({ printed }) => printed("Serving")))
    victim.child.kill("SIGKILL")
    for (const { ended } of survivors) expect(await ended).toMatchObject({ code: 0 })

    const documents = (await machine.run("list", "--json")).json()
    expect(documents.map(({ metadata, state }) => `${metadata.title} ${state}`).sort()).toEqual(
      titles.map((title) => `${title} completed`).sort()
    )
    expect(receiver.keys()).toHaveLength(titles.length)
    const artifacts = documents.flatMap((each) => each.artifacts.map(({ key }) => key))
    const stored = (await prefix.keys()).filter((key) => !/^(input\/|installation)/.test(key))
    expect(stored.sort()).toEqual(artifacts.sort())
    const attempts = (await machine.run("attempts", orphan.split("/")[1], "--stage", "preview")).lines
    expect([attempts[0], attempts.at(-1)]).toEqual([
      expect.stringContaining("lost"),
      expect.stringContaining("outcome=succeeded")
    ])

    // The next process on a machine removes the copies that a killed one left.
    expect(others.flatMap(({ copies }) => copies())).toEqual([])
    expect(doomed.copies()).not.toEqual([])
    await doomed.run("list")
    expect(doomed.copies()).toEqual([])
  })

  it("process --out, erasure and the demo need no local blobs", async () => {
    const { machine, prefix } = await install()
    machine.write({ "in/a.pdf": validPdf() })
    const { code, stderr } = await machine.run("process", "in", "--out", "out")
    expect([code, stderr]).toEqual([0, expect.stringContaining(prefix.url)])
    expect(readFileSync(machine.path("out/a.pdf.png")).subarray(1, 4).toString()).toBe("PNG")
    expect((await machine.run("delete", "doc_1")).code).toBe(0)
    expect(await prefix.keys()).toEqual(["installation.json"])
    expect((await machine.run("demo")).lines.at(-1)).toBe("DEMO PASS")
    expect(readdirSync(machine.folder).sort()).toEqual([".tmp", "in", "out"])
  })
})
