/** Runs the built `docflow` command in folders of its own. */
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { Embedded } from "docflow/store-pg"
import { Effect, Exit, Scope } from "effect"
import { scratchDatabase } from "./postgres.js"

export const program = createRequire(import.meta.url).resolve("#bin/docflow")

export const cleanEnv = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("DOCFLOW_")))

export interface Result {
  readonly code: number | null
  readonly stdout: string
  readonly stderr: string
  readonly lines: Array<string>
  /** Each line of stdout, parsed. */
  // biome-ignore lint/suspicious/noExplicitAny: tests read whatever the command printed
  readonly json: () => Array<any>
}

export interface Running {
  readonly child: ChildProcessWithoutNullStreams
  /** Waits until stdout or stderr holds `text`, and fails if the command ends first. */
  readonly printed: (text: string) => Promise<void>
  readonly ended: Promise<Result>
}

type Env = Record<string, string>

const launch = (file: string, args: ReadonlyArray<string>, cwd: string, env: Env): Running => {
  const child = spawn(process.execPath, [file, ...args], { cwd, env: { ...cleanEnv, ...env } })
  const seen = { stdout: "", stderr: "" }
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text) => {
      seen[name] += text
      child.emit("printed")
    })
  }
  const ended = once(child, "close").then(([code]) => {
    const lines = seen.stdout.split("\n").slice(0, -1)
    return { code, ...seen, lines, json: () => lines.map((line) => JSON.parse(line)) }
  })
  const printed = async (text: string) => {
    while (!(seen.stdout + seen.stderr).includes(text)) {
      const early = await Promise.race([once(child, "printed").then(() => undefined), ended])
      if (early && !(early.stdout + early.stderr).includes(text)) throw new Error(`No "${text}" in: ${early.stderr}`)
    }
  }
  return { child, printed, ended }
}

/** A working folder with an installation: in `.docflow`, or on a new Postgres database that is not yet migrated. */
export const makeSite = async (database: "embedded" | "postgres" = "embedded", file = program) => {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "docflow-cli-")))
  const scope = Effect.runSync(Scope.make())
  const url = database === "postgres" && (await Effect.runPromise(Scope.extend(scratchDatabase, scope)))
  const settings: Env = url ? { DOCFLOW_DATABASE_URL: url, DOCFLOW_BLOBS: join(folder, ".blobs") } : {}
  const started: Array<Running> = []
  const start = (args: ReadonlyArray<string>, env: Env = {}, other = file) => {
    const running = launch(other, args, folder, { ...settings, ...env })
    started.push(running)
    return running
  }
  return {
    folder,
    settings,
    start,
    path: (...names: Array<string>) => join(folder, ...names),
    run: (...args: Array<string>) => start(args).ended,
    /** Acquires something that lasts until the site is removed. */
    keep: <A>(resource: Effect.Effect<A, never, Scope.Scope>) => Effect.runPromise(Scope.extend(resource, scope)),
    write: (files: Record<string, Uint8Array | string>) => {
      for (const [name, content] of Object.entries(files)) {
        mkdirSync(dirname(join(folder, name)), { recursive: true })
        writeFileSync(join(folder, name), content)
      }
    },
    remove: async () => {
      for (const { child } of started) child.kill("SIGKILL")
      await Promise.all(started.map(({ ended }) => ended))
      const embedded = join(folder, ".docflow", "database")
      if (existsSync(embedded)) await Effect.runPromise(Embedded.stop(embedded))
      await Effect.runPromise(Scope.close(scope, Exit.void))
      rmSync(folder, { recursive: true, force: true })
    }
  }
}

export type Site = Awaited<ReturnType<typeof makeSite>>
