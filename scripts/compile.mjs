// Writes dist/: the library with tsc, and every program under packages/*/src/bin as a bundle that starts quickly.
import { execFileSync } from "node:child_process"
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { basename, dirname, join } from "node:path"
import { build } from "esbuild"
import { writeCommand } from "./command.mjs"
import { writeDashboard } from "./dashboard.mjs"
import { writeEmptyDatabase } from "./empty-database.mjs"
import { writeLicences } from "./licences.mjs"

rmSync("dist", { recursive: true, force: true })

const typescript = dirname(createRequire(import.meta.url).resolve("typescript/package.json"))
execFileSync(process.execPath, [join(typescript, "bin/tsc")], { stdio: ["ignore", 2, 2] })

const programs = readdirSync("packages")
  .map((name) => join("packages", name, "src/bin"))
  .filter((folder) => existsSync(folder))
  .flatMap((folder) => readdirSync(folder).map((file) => join(folder, file)))
  .filter((path) => path.endsWith(".ts"))

const bundling = {
  bundle: true,
  minifySyntax: true,
  minifyWhitespace: true,
  platform: "node",
  target: "node26",
  // These load native code or data files from their own folders, are optional to install, or are under the LGPL.
  external: [
    "@aws-sdk/*",
    "sharp",
    "libheif-js",
    "@embedpdf/pdfium",
    "@electric-sql/pglite",
    "fs-native-extensions",
    "pg-native"
  ],
  metafile: true,
  logLevel: "warning"
}

const { metafile } = await build({
  ...bundling,
  entryPoints: programs.map((path) => ({
    in: path.replace(/^packages/, "dist").replace(/\.ts$/, ".js"),
    out: basename(path, ".ts")
  })),
  outdir: "dist/bin",
  splitting: true,
  format: "esm",
  // Bundled CommonJS modules call require() for Node's own modules.
  banner: { js: 'import{createRequire as __require_}from"node:module";const require=__require_(import.meta.url);' }
})
writeLicences("dist/bin/LICENSES.txt", [metafile, await writeCommand("dist/bin/docflow-main.js", bundling)])

for (const [path, { entryPoint }] of Object.entries(metafile.outputs)) {
  if (!entryPoint?.includes("/src/bin/")) continue
  writeFileSync(path, readFileSync(path, "utf8").replace(/^(#!.*\n)?/, "#!/usr/bin/env node\n"))
  chmodSync(path, 0o755)
}

// The library carries its own copy of these exporters. Their package would install 29 MB of peers that they never load.
const otlp = "dist/node/src/internal/telemetry/otlp.js"
await build({
  entryPoints: [otlp],
  outfile: otlp,
  allowOverwrite: true,
  bundle: true,
  platform: "node",
  format: "esm",
  external: ["docflow", "effect", "@effect/platform", "@effect/platform-node"],
  banner: {
    js: `/* Holds parts of @effect/opentelemetry.\n\n${readFileSync("node_modules/@effect/opentelemetry/LICENSE")}*/`
  }
})

// Each package holds 30 MB or more of weights that no preview uses. The two have the same licence.
for (const path of [
  "fonts-sc/fonts/NotoSansHans-Regular.otf",
  "fonts-kr/fonts/NotoSansKR-Regular.otf",
  "fonts-sc/LICENSE"
]) {
  cpSync(join("node_modules/@embedpdf", path), join("dist/fonts", basename(path)))
}

for (const name of ["DejaVuSansMono.ttf", "DejaVuSansMono-Bold.ttf", "DejaVuSans.ttf"]) {
  cpSync(join("node_modules/dejavu-fonts-ttf/ttf", name), join("dist/fonts", name))
}
cpSync("node_modules/dejavu-fonts-ttf/LICENSE", "dist/fonts/LICENSE-DejaVu")

for (const style of ["400Regular", "700Bold", "400Regular_Italic", "700Bold_Italic"]) {
  cpSync(`node_modules/@expo-google-fonts/arimo/${style}/Arimo_${style}.ttf`, `dist/fonts/Arimo_${style}.ttf`)
}
cpSync("node_modules/@expo-google-fonts/arimo/LICENSE_FONT", "dist/fonts/LICENSE-Arimo")

await writeDashboard("dist/dashboard")
await writeEmptyDatabase("dist/empty-database.tar.gz")
