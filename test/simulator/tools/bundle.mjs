// Bundles the simulator with the product's sources, so that it needs no build and can run on changed sources.
import { mkdtempSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, relative } from "node:path"
import { fileURLToPath } from "node:url"
import { build } from "esbuild"

export const root = fileURLToPath(new URL("../../..", import.meta.url))

const { exports } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))

const fromSource = (patched) => ({
  name: "sources",
  setup(bundler) {
    bundler.onResolve({ filter: /^docflow($|\/)/ }, ({ path }) => ({
      path: join(root, exports[path.replace("docflow", ".")].replace("./dist/", "packages/").replace(/\.js$/, ".ts"))
    }))
    bundler.onLoad({ filter: /\.ts$/ }, ({ path }) => {
      const contents = patched.get(relative(root, path).replaceAll("\\", "/"))
      return contents === undefined ? undefined : { contents, loader: "ts" }
    })
  }
})

/** Calls `use` with the bundle's path. `patched` gives text to use in place of files, by path from the root. */
export async function withBundle(entry, patched, use) {
  const folder = mkdtempSync(join(tmpdir(), "docflow-simulator-"))
  try {
    const outfile = join(folder, "simulator.mjs")
    const entryPoints = [join(root, "test/simulator/tools", entry)]
    const plugins = [fromSource(patched)]
    await build({ entryPoints, outfile, plugins, bundle: true, format: "esm", platform: "node", logLevel: "error" })
    return await use(outfile)
  } finally {
    rmSync(folder, { recursive: true, force: true })
  }
}
