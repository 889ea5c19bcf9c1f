/** Every `ts` block in the README and the docs is a whole program. Each is type-checked against the build, and run. */
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { afterAll, beforeAll, expect, it } from "@effect/vitest"
import { Embedded } from "docflow/store-pg"
import { Effect } from "effect"
import { writeFixture } from "../fixtures/index.mjs"
import { hasPostgres, scratchDatabase } from "./support/postgres.js"
import { outputOf } from "./support/processes.js"

const root = fileURLToPath(new URL("..", import.meta.url))
const node = (args: Array<string>, options = {}) => outputOf(process.execPath, args, options)

const pages = ["README.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)]
const samples = pages
  .filter((page) => page.endsWith(".md"))
  .flatMap((page) =>
    [...readFileSync(join(root, page), "utf8").matchAll(/^```ts\n(.*?)^```$/gms)].map(([, code], index) => ({
      name: `${page.replace(/\W/g, "-")}-${index + 1}`,
      code,
      // A comment of the form "// prints: text" is a promise about the output.
      prints: [...code.matchAll(/\/\/ prints: (.*)$/gm)].map(([, text]) => text)
    }))
  )

// Inside the package, so that "docflow" resolves as it does for a user.
let folder: string
beforeAll(async () => {
  folder = mkdtempSync(join(root, ".samples-"))
  const compilerOptions = { strict: true, module: "NodeNext", target: "ES2025", types: ["node"], skipLibCheck: true }
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }))
  for (const { code, name } of samples) writeFileSync(join(folder, `${name}.ts`), code)
  await node([join(root, "node_modules/typescript/bin/tsc"), "-p", folder])
})
afterAll(() => rmSync(folder, { recursive: true, force: true }))

for (const { code, name, prints } of samples) {
  const needsServer = code.includes("DATABASE_URL")
  it.scopedLive.skipIf(needsServer && !hasPostgres)(`the sample ${name} runs`, () =>
    Effect.gen(function* () {
      const cwd = join(folder, name)
      const home = join(cwd, ".docflow")
      mkdirSync(cwd)
      const pdf = yield* Effect.promise(() => writeFixture(cwd, "valid.pdf"))
      writeFileSync(join(cwd, "contract.pdf"), readFileSync(pdf))
      yield* Effect.addFinalizer(() => Effect.ignore(Embedded.stop(join(home, "database"))))
      const env = {
        PATH: process.env.PATH,
        DOCFLOW_HOME: home,
        DATABASE_URL: needsServer ? yield* scratchDatabase : ""
      }
      const stdout = yield* Effect.promise(() => node([join(folder, `${name}.js`)], { cwd, env }))
      for (const text of prints) expect(stdout).toContain(text)
    })
  )
}
