// Builds dist/: the library with tsc, and every program under packages/*/src/bin as a bundle that starts quickly.
import { execFileSync } from "node:child_process"
import { existsSync, readdirSync, rmSync } from "node:fs"
import { createRequire } from "node:module"
import { basename, dirname, join } from "node:path"
import { fileURLToPath } from "node:url"
import { build } from "esbuild"
import { writeEmptyDatabase } from "./empty-database.mjs"

process.chdir(fileURLToPath(new URL("..", import.meta.url)))
rmSync("dist", { recursive: true, force: true })

const typescript = dirname(createRequire(import.meta.url).resolve("typescript/package.json"))
execFileSync(process.execPath, [join(typescript, "bin/tsc")], { stdio: "inherit" })

const programs = readdirSync("packages")
  .map((name) => join("packages", name, "src/bin"))
  .filter((folder) => existsSync(folder))
  .flatMap((folder) => readdirSync(folder).map((file) => join(folder, file)))

await build({
  entryPoints: programs.map((path) => ({
    in: path.replace(/^packages/, "dist").replace(/\.ts$/, ".js"),
    out: basename(path, ".ts")
  })),
  outdir: "dist/bin",
  bundle: true,
  splitting: true,
  minifySyntax: true,
  minifyWhitespace: true,
  format: "esm",
  platform: "node",
  target: "node20",
  // These load native code or data files from their own folders.
  external: ["sharp", "@embedpdf/pdfium", "@electric-sql/pglite", "fs-native-extensions", "pg-native"],
  // Bundled CommonJS modules call require() for Node's own modules.
  banner: { js: 'import{createRequire as __require_}from"node:module";const require=__require_(import.meta.url);' },
  logLevel: "warning"
})

await writeEmptyDatabase("dist/empty-database.tar.gz")
