/** Starts PGlite, mending what makes it unsafe as a durable server. */
import fs from "node:fs"
import { setFlagsFromString } from "node:v8"
import { PGlite } from "@electric-sql/pglite"
import { NodeFS } from "@electric-sql/pglite/nodefs"
import { files, isWindows } from "./address.js"
import { foreignData } from "./dataDirectory.js"

interface OpenFile {
  readonly nfd: number
  readonly path: string
}

/** The parts of Emscripten's module that are used here; PGlite's own types leave them undeclared. */
interface Runtime {
  readonly NODEFS: { readonly stream_ops: { fsync?: (file: OpenFile) => number } }
  _PostgresMainLoopOnce: () => void
}
type Instantiate = (imports: { readonly env: { _setitimer_js: () => number } }, done: unknown) => unknown

const settings = {
  fsync: "on",
  // Emscripten's fdatasync does nothing, and cannot be hooked.
  wal_sync_method: "fsync",
  // The default lets recursion overflow V8's stack before Postgres notices.
  max_stack_depth: "200kB",
  // Lesser messages quote statements and their values, and reach the client anyway.
  log_min_messages: "fatal",
  log_min_error_statement: "panic",
  min_wal_size: "32MB",
  max_wal_size: "128MB"
}

/** Ends the process before a reply can claim success. The next owner recovers from the write-ahead log. */
export const crash = (what: string, cause: unknown): never => {
  fs.writeSync(process.stderr.fd, `${new Date().toISOString()} ${what}: ${(cause as Error | undefined)?.message}\n`)
  process.exit(1)
}

const fsync = ({ nfd, path }: OpenFile): number => {
  try {
    // Postgres on Linux does the same for its log: syncing timestamps too would cost a journal write per commit.
    if (/\/pg_wal\/[0-9A-F]{24}$/.test(path)) fs.fdatasyncSync(nfd)
    else if (!(isWindows && fs.fstatSync(nfd).isDirectory())) fs.fsyncSync(nfd)
    return 0
  } catch (error) {
    return crash(`Cannot sync ${path}`, error)
  }
}

class DurableFS extends NodeFS {
  // Kept relative, so that an owner whose directory was deleted cannot write into a new one of the same name.
  protected override rootDir: string = files.data

  /** Postgres's timers could fire only between statements, at whichever client came next. */
  override init(...[pglite, options]: Parameters<NodeFS["init"]>): ReturnType<NodeFS["init"]> {
    const { instantiateWasm: instantiate } = options as { instantiateWasm: Instantiate }
    const instantiateWasm: Instantiate = (imports, done) => {
      imports.env._setitimer_js = () => 0
      return instantiate(imports, done)
    }
    return super.init(pglite, { ...options, instantiateWasm })
  }

  /** Runs before Postgres starts. Without an `fsync` operation, Emscripten reports success and syncs nothing. */
  override async initialSyncFs(): Promise<void> {
    const runtime = this.pg?.Module as unknown as Runtime
    runtime.NODEFS.stream_ops.fsync = fsync
  }
}

/** PGlite swallows traps and FATAL errors, then carries on with a corrupt backend or loops for ever. */
const crashOnFault = (runtime: Runtime): void => {
  const ordinaryError = 100
  const step = runtime._PostgresMainLoopOnce
  runtime._PostgresMainLoopOnce = () => {
    try {
      step()
    } catch (error) {
      if ((error as { status?: number }).status !== ordinaryError) crash("Postgres failed", error)
      throw error
    }
  }
}

export const startEngine = async (): Promise<PGlite> => {
  // By default V8 optimises whatever has run for a millisecond, which for Postgres takes a core for seconds after each
  // start. With this, a function must first have run for a few tenths of a second.
  setFlagsFromString("--wasm-tiering-budget=1000000000")
  let lastComplaint = ""
  const pglite = await PGlite.create({
    fs: new DurableFS(files.data),
    startParams: [
      ...PGlite.defaultStartParams.filter((parameter) => parameter !== "-F"),
      ...Object.entries(settings).flatMap(([name, value]) => ["-c", `${name}=${value}`])
    ],
    onStderr: (line) => {
      if (/FATAL|PANIC/.test(line)) lastComplaint = line
      fs.writeSync(process.stderr.fd, `${line}\n`)
      return false
    }
  }).catch((cause: Error) => {
    if (lastComplaint.includes("database files are incompatible")) throw foreignData("another build of Postgres")
    throw new Error(`Postgres did not start: ${lastComplaint || cause.message}`)
  })
  crashOnFault(pglite.Module as unknown as Runtime)
  return pglite
}
