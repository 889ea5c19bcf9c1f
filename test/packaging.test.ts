import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"
import sharp from "sharp"
import { expect, it, onTestFinished } from "vitest"
import { cjkPdf, docx } from "../fixtures/index.mjs"
import { cleanEnv, makeSite, type Site } from "./support/cli.js"
import { outputOf } from "./support/processes.js"

const root = fileURLToPath(new URL("..", import.meta.url))
const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
const entries = Object.keys(manifest.exports).filter((name) => !name.endsWith(".json"))
// Under `npm test`, these would point the inner npm at this project.
const env = Object.fromEntries(
  Object.entries(cleanEnv).filter(([name]) => !/^npm_(config_local_prefix|package|lifecycle)/.test(name))
)

const run = (cwd: string, command: string, ...args: Array<string>) =>
  outputOf(command, args, { cwd, env, shell: process.platform === "win32" && command.startsWith("np") })

/** The working tree without what is built or installed. Packing builds, and other tests are using dist/. */
const copySources = async (target: string) => {
  const listed = await run(root, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
  for (const name of listed.split("\0").filter((name) => name !== "" && existsSync(join(root, name)))) {
    cpSync(join(root, name), join(target, name))
  }
}

const gitUrlOf = async (source: string) => {
  await run(source, "git", "init", "--quiet")
  await run(source, "git", "add", "--all")
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
  await run(source, "git", ...author, "commit", "--quiet", "--no-verify", "--message=Sources")
  return `git+${pathToFileURL(source)}`
}

const CONSUMER = `
${entries.map((name, index) => `import * as entry${index} from "docflow${name.slice(1)}"`).join("\n")}
import { Docflow } from "docflow"
import { NodeDocflow } from "docflow/node"
import * as Effect from "effect/Effect"

export const all: ReadonlyArray<object> = [${entries.map((_, index) => `entry${index}`)}]
const status = Effect.flatMap(Docflow.Docflow, (docflow) => docflow.status("doc_1"))
const document = await Effect.runPromise(Effect.provide(status, NodeDocflow.layer({ home: ".docflow" })))
// @ts-expect-error With no types, this would pass.
export const wrong: number = document.state
console.log(document.state)
`

const checkInstalled = async (site: Site) => {
  const docflow = (...args: Array<string>) => run(site.folder, "npx", "--no", "--", "docflow", ...args)
  site.write({ "japanese.pdf": cjkPdf("japanese"), "korean.pdf": cjkPdf("korean"), "consumer.ts": CONSUMER })
  // These take the packages that are bundled and not installed. The command fails unless every file completes.
  site.write({ "table.csv": Buffer.from("caf\xe9,1\n", "latin1"), "letter.docx": docx() })
  await docflow("process", "japanese.pdf", "korean.pdf", "table.csv", "letter.docx", "--out", "out")
  for (const name of ["japanese", "korean"]) {
    const { channels } = await sharp(site.path("out", `${name}.pdf.png`)).stats()
    expect(channels[0]?.min, `the ${name} text needs a font from the package`).toBeLessThan(64)
  }
  expect(readdirSync(site.path("node_modules/docflow/dist/fonts"))).toContain("LICENSE")
  const notices = readFileSync(site.path("node_modules/docflow/dist/bin/LICENSES.txt"), "utf8")
  expect(notices).toMatch(/^effect [\d.]+, under MIT\n\nMIT License/m)
  expect(notices, "a copyleft package must stay outside the bundles").not.toMatch(/, under .*(GPL|MPL)/)
  expect(readdirSync(site.path("node_modules/@embedpdf")).filter((name) => name.startsWith("fonts"))).toEqual([])
  expect(existsSync(site.path("node_modules/@aws-sdk"))).toBe(false)
  const inS3 = { DOCFLOW_BLOBS: "s3://bucket" }
  const refused = await site.start(["list"], inS3, site.path("node_modules/docflow", manifest.bin.docflow)).ended
  expect([refused.code, refused.stderr]).toEqual([1, expect.stringContaining("npm install @aws-sdk/client-s3")])

  const types = ["--typeRoots", join(root, "node_modules/@types"), "--types", "node"]
  const flags = ["--ignoreConfig", "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2025", ...types]
  await run(site.folder, process.execPath, join(root, "node_modules/typescript/bin/tsc"), ...flags, "consumer.ts")
  expect(await run(site.folder, process.execPath, "consumer.js")).toBe("completed\n")
  return docflow
}

// To install a git URL, npm builds a clone, packs it and installs that tarball, so this covers `npm pack` too.
it.skipIf(!existsSync(join(root, ".git")))(
  "installed from a git URL, the bin processes documents and every export imports with types",
  { timeout: 600_000 },
  async () => {
    const [source, site] = [await makeSite(), await makeSite()]
    onTestFinished(source.remove)
    onTestFinished(site.remove)
    await copySources(source.folder)
    site.write({ "package.json": '{ "private": true, "type": "module" }' })
    await run(
      site.folder,
      "npm",
      "install",
      "--prefer-offline",
      "--no-audit",
      "--no-fund",
      await gitUrlOf(source.folder)
    )
    const docflow = await checkInstalled(site)
    expect(await docflow("demo")).toMatch(/DEMO PASS\n$/)
  }
)
