// Bundles the dashboard for the browser.
import { cpSync } from "node:fs"
import { join } from "node:path"
import { build } from "esbuild"

const SOURCE = "packages/server/src/dashboard"

export async function writeDashboard(outdir) {
  await build({
    entryPoints: [join(SOURCE, "main.tsx"), join(SOURCE, "main.css")],
    outdir,
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2023",
    logLevel: "warning"
  })
  for (const name of ["index.html", "icon.svg"]) cpSync(join(SOURCE, name), join(outdir, name))
  cpSync("node_modules/preact/LICENSE", join(outdir, "LICENSE-Preact"))
}
