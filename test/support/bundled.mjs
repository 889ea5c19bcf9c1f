// A program that tests start many times, as one script. Bundled, it starts in a quarter of the time.
import { existsSync, renameSync, writeFileSync } from "node:fs"
import { basename, join } from "node:path"
import { fileURLToPath } from "node:url"
import { buildSync } from "esbuild"

/** Gives the script's path. The program still finds the package's files from where its `source`, a URL, is. */
export function bundled(source, folder = process.env.DOCFLOW_TEST_FOLDER) {
  const path = join(folder, `${basename(source.pathname, ".mjs")}.cjs`)
  if (existsSync(path)) return path
  const { outputFiles } = buildSync({
    entryPoints: [fileURLToPath(source)],
    define: { "import.meta.url": JSON.stringify(source) },
    external: ["pg-native", "@aws-sdk/*"],
    bundle: true,
    minifyWhitespace: true,
    platform: "node",
    write: false
  })
  writeFileSync(`${path}.${process.pid}`, outputFiles[0].contents)
  renameSync(`${path}.${process.pid}`, path)
  return path
}
