// Installs and compiles, each only when out of date, and says so on stderr. It must run before any package is there.
import { spawnSync } from "node:child_process"
import { createHash } from "node:crypto"
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"

process.chdir(fileURLToPath(new URL("..", import.meta.url)))

function run(message, command, args, options) {
  console.error(message)
  const { status, error } = spawnSync(command, args, { stdio: ["ignore", 2, 2], ...options })
  if (error) throw error
  if (status !== 0) process.exit(status ?? 1)
}

const readJson = (path) => (existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : {})

// npm writes this record last, so an interrupted install has none.
const { packages: installed } = readJson("node_modules/.package-lock.json")

function isInstalled() {
  const { packages: locked = {} } = readJson("package-lock.json")
  const isPresent = ([path, { version, optional, devOptional }]) =>
    path === "" || optional || devOptional || (installed[path]?.version === version && existsSync(path))
  return installed !== undefined && Object.entries(locked).every(isPresent)
}

const filesIn = (folder) =>
  (existsSync(folder) ? readdirSync(folder, { recursive: true }) : [])
    .map((name) => join(folder, name))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
    .sort()

/** By content, because checkouts and copies change modification times. */
function hashSources() {
  const folders = ["scripts", ...readdirSync("packages").map((name) => join("packages", name, "src"))]
  const paths = ["package.json", "package-lock.json", "tsconfig.json", ...folders.flatMap(filesIn)]
  const hash = createHash("sha256")
  for (const path of paths.filter((path) => existsSync(path))) hash.update(`${path}\0`).update(readFileSync(path))
  return hash.digest("hex")
}

const stamp = join("dist", ".fingerprint")
const sources = hashSources()
const fingerprint = () => [sources, ...filesIn("dist").filter((path) => path !== stamp)].join("\n")
const isCompiled = existsSync(stamp) && readFileSync(stamp, "utf8") === fingerprint()

// `npm install --omit=dev` beside a finished build must not bring the development packages back.
if (!(isCompiled && process.env.npm_lifecycle_event === "prepare") && !isInstalled()) {
  // No package needs its install script, and `prepare` would come back here. The last two flags undo what
  // `npm install --global` and `npm pack --dry-run` pass down.
  const flags = "--no-save --include=dev --ignore-scripts --no-audit --no-fund --global=false --dry-run=false"
  // After an interruption, `install` would take half-unpacked packages for whole ones.
  run("Installing dependencies...", `npm ${installed ? "install" : "ci"} ${flags}`, [], { shell: true })
}

if (!isCompiled) {
  run("Building docflow...", process.execPath, ["scripts/compile.mjs"])
  writeFileSync(stamp, fingerprint())
}
