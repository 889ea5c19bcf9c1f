/** Every example is type-checked against the build, and run as examples/README.md says. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { Embedded } from "docflow/store-pg"
import { Effect } from "effect"
import sharp from "sharp"
import { expect, it, onTestFinished, vi } from "vitest"
import { cleanEnv, makeSite } from "./support/cli.js"
import { hasPoppler } from "./support/poppler.js"
import { outputOf } from "./support/processes.js"

const root = fileURLToPath(new URL("..", import.meta.url))
const node = (args: Array<string>, cwd = root) => outputOf(process.execPath, args, { cwd, env: cleanEnv })

const names = readdirSync(join(root, "examples")).flatMap((file) => /^(.*)\.ts$/.exec(file)?.[1] ?? [])
const SERVER = "plain-node"
const PRINTS = {
  pdftoppm: [/^completed\npreview\/doc_1\/v1\/transform-v2-pdftoppm-v1\.webp\n/, /\nfonts\/doc_1\/.*fonts\.txt\n/],
  "effect-app": [/The total is 2100 cents\./],
  "custom-stage": [
    /clean\.png: completed .* thumbnail\/doc_1\/v1\/128px-v1\/small\.webp\n/,
    /infected\.png: rejected infected\nThe input of doc_2 is not served/
  ]
}

it("the examples have no type errors", async () => {
  expect(await node(["node_modules/typescript/bin/tsc", "-p", "examples"])).toBe("")
})

const workingFolder = async (name: string) => {
  const site = await makeSite()
  onTestFinished(async () => {
    const own = site.path(".docflow", name, "database")
    if (existsSync(own)) await Effect.runPromise(Embedded.stop(own))
    await site.remove()
  })
  return site.folder
}

const canRun = (name: string) => name !== "pdftoppm" || hasPoppler

it.each(names.filter((name) => name !== SERVER && !name.endsWith(".test") && canRun(name)))(
  "%s runs to its end",
  async (name) => {
    const stdout = await node([join(root, "examples", `${name}.ts`)], await workingFolder(name))
    // A worker's log lines may come between any two of the program's.
    const printed = stdout.replace(/^timestamp=.*\n/gm, "")
    for (const pattern of PRINTS[name] ?? [/\S/]) expect(printed).toMatch(pattern)
  }
)

for (const name of names.filter((name) => name.endsWith(".test"))) {
  it(`${name} passes`, async () => {
    const stdout = await node(["node_modules/vitest/vitest.mjs", "run", "--config", "examples/vitest.config.mjs", name])
    expect(stdout).toContain("passed")
  })
}

it(`${SERVER} takes an upload, serves its preview, and stops`, async () => {
  const env = { ...cleanEnv, PORT: "0", DOCFLOW_MAX_INPUT_BYTES: "100000" }
  const options = { cwd: await workingFolder(SERVER), env }
  const child = spawn(process.execPath, [join(root, "examples", `${SERVER}.ts`)], {
    ...options,
    stdio: ["ignore", "pipe", "inherit"]
  })
  const exited = once(child, "exit")
  onTestFinished(async () => void (await (child.kill("SIGKILL") && exited)))
  const [url] = /http:\S+/.exec(String(await once(child.stdout, "data")))
  const post = (body: Uint8Array | string) => fetch(`${url}/documents?filename=a.pdf&key=k`, { method: "POST", body })

  expect((await post("x".repeat(2_000_000))).status).toBe(413)
  const pdf = readFileSync(join(root, "fixtures/samples/invoice.pdf"))
  expect([(await post(pdf)).status, (await post(pdf)).status, (await post("other")).status]).toEqual([201, 200, 409])
  const status = async () => (await fetch(`${url}/documents/doc_1`)).json()
  await vi.waitFor(async () => expect((await status()).state).toBe("completed"), 30_000)
  const preview = await (await fetch(`${url}/documents/doc_1/preview`)).arrayBuffer()
  expect(await sharp(preview).metadata()).toMatchObject({ format: "png", height: 1024 })
  expect((await fetch(`${url}/documents/doc_9/preview`)).status).toBe(404)

  child.kill("SIGTERM")
  // Windows has no signal that a process can handle.
  if (process.platform !== "win32") expect(await exited).toEqual([0, null])
})
