import { readdirSync, readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { makeSite, type Site } from "./support/cli.js"

let site: Site
beforeAll(async () => {
  site = await makeSite()
  site.write({ "in/a.pdf": "a" })
})
afterAll(async () => {
  const left = readdirSync(site.folder)
  await site.remove()
  expect(left, "none of these commands may create anything").toEqual(["in"])
})

describe("the command line", () => {
  it("prints its version, and help without colour codes", async () => {
    const { version } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8"))
    expect(await site.run("--version")).toMatchObject({ code: 0, stdout: `${version}\n` })
    const overview = await site.run()
    expect(overview.stdout).toMatch(/^ {2}webhook forget +Let workers/m)
    expect(overview.stdout).toContain("--database-url URL")
    const help = await site.run("process", "in", "-h")
    expect(help.lines[0]).toBe("Usage: docflow process <file or folder>... [--out DIR] [--pages all] [--tenant T]")
    expect(help.stdout).toMatch(/--out DIR +Copy the previews/)
    expect(overview.stdout + help.stdout).not.toContain("\u001b")
  })

  it.each([
    ["process in --oot x", 'There is no flag --oot here. Did you mean "--out"?'],
    ["process in --wait", "There is no flag --wait"],
    ["process in --out --json", "--out needs a value"],
    ["process in --out in", "cannot be an input"],
    ["process", "Missing argument <file or folder>"],
    ["stat", 'Did you mean "status"?'],
    ["stauts", 'Did you mean "status"?'],
    ["tokens delete shop", 'There is no subcommand "delete". Use: list, create, revoke.'],
    ["tokens create shop", "Missing flag --role"],
    ["submit in --key k", "--key names one document"],
    ["list --stuck-for 20", "--stuck-for must be a time"],
    ["work --converter-processes=0", "must be a whole number above 0"],
    ["migrate postgres://me:hunter2@127.0.0.1/db", 'Unexpected argument "postgres://***@127.0.0.1/db"']
  ])("refuses `%s` as wrong usage", async (line, cause) => {
    const { code, stderr, stdout } = await site.run(...line.split(" "))
    expect({ code, stdout }).toEqual({ code: 2, stdout: "" })
    expect(stderr).toContain(cause)
    expect(stderr.trimEnd().split("\n").length).toBeLessThanOrEqual(2)
  })

  // Each is a command line for one thing, less the variable that was to name it.
  it.each([
    ["delete --tenant north", "Missing argument <doc>"],
    ["dlq remove --tenant north --removed", "Say which dead letters"],
    ["dlq retry doc_1 --stage preview", "Ids cannot go with"],
    ["reprocess --stage pages --pages 1", "Name a document, or give --all"],
    ["process in --out=", "--out needs a value"]
  ])("does not let an empty variable widen `%s`", async (line, cause) => {
    expect(await site.run(...line.split(" "))).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) })
  })

  it("calls an application that gives no name by its script's", async () => {
    const application = fileURLToPath(new URL("support/outage.mjs", import.meta.url))
    const { stderr } = await site.start(["workers", "extra"], {}, application).ended
    expect(stderr).toBe('outage.mjs: Unexpected argument "extra".\nUsage: outage.mjs workers\n')
  })

  it("creates no home for a command that has nothing to put in one", async () => {
    expect(await site.run("list", "--json")).toMatchObject({ code: 0, stdout: "" })
    expect(await site.run("status", "doc_1")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("no documents")
    })
    expect(await site.run("process", "--", "--help")).toMatchObject({
      code: 1,
      stderr: "docflow: Cannot take --help: no such file or directory.\n"
    })
  })

  it("puts a flag before its variable", async () => {
    const { stderr } = await site.start(["--home", "flag", "events"], { DOCFLOW_HOME: "variable" }).ended
    expect(stderr).toContain(site.path("flag"))
  })
})
