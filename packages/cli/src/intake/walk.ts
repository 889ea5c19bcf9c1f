/** Finds the files that paths name, one folder at a time. */
import { isUtf8 } from "node:buffer"
import type { BigIntStats } from "node:fs"
import { lstat, readdir, stat } from "node:fs/promises"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { UsageError } from "../errors.js"
import { INDEX } from "../out/indexFile.js"
import { describe, reading, type Skipped, unreadable } from "./errors.js"

export interface Root {
  readonly path: string
  readonly isFolder: boolean
}

interface Exclusions {
  /** docflow's own folders, by device and inode, since a path has many spellings. */
  readonly own: ReadonlySet<string>
  /** Absolute paths that are walked in their own right. */
  readonly roots: ReadonlySet<string>
}

const identityOf = ({ dev, ino }: BigIntStats): string => `${dev}:${ino}`

/** Undefined where there is nothing. */
export const identify = (path: string): Promise<string | undefined> =>
  stat(path, { bigint: true }).then(identityOf, () => undefined)

const identitiesOf = async (paths: ReadonlyArray<string>): Promise<Set<string>> =>
  new Set((await Promise.all(paths.map(identify))).filter((identity) => identity !== undefined))

/** Each path once, and apart from them those that cannot be reached. */
export const rootsOf = (paths: ReadonlyArray<string>): Effect.Effect<[missing: Array<Skipped>, roots: Array<Root>]> =>
  Effect.partition(new Map(paths.map((path) => [path && resolve(path), path])).values(), (path) =>
    reading(path, async () => ({ path, isFolder: (await stat(path)).isDirectory() }))
  )

/** A shell's `*` names docflow's own folders too. A home that is named alone may hold the user's files as well. */
export const withoutOwn = Effect.fnUntraced(function* (
  roots: ReadonlyArray<Root>,
  own: ReadonlyArray<string>,
  home: string | undefined
): Effect.fn.Return<ReadonlyArray<Root>, UsageError> {
  const apartFrom = (folders: ReadonlyArray<string>): Effect.Effect<Array<Root>> =>
    Effect.promise(async () => {
      const identities = await identitiesOf(folders)
      const found = await Promise.all(roots.map(({ isFolder, path }) => (isFolder ? identify(path) : undefined)))
      return roots.filter((_, index) => !identities.has(found[index] ?? ""))
    })
  for (const folders of [own, own.filter((folder) => folder !== home)]) {
    const kept = yield* apartFrom(folders)
    if (kept.length > 0) return kept
  }
  return yield* new UsageError({ message: `docflow writes to ${roots[0]?.path}, so it cannot be an input as well.` })
})

/** An output folder that holds more than previews and their index was named for its own files, and not by a shell's `*`. */
export const refuseAsOutput = Effect.fnUntraced(function* (
  path: string,
  out: string
): Effect.fn.Return<void, UsageError> {
  const [input, output] = yield* Effect.promise(() => Promise.all([identify(path), identify(out)]))
  if (input !== output) return
  const entries = yield* Effect.promise(() => readdir(path, { withFileTypes: true }).catch(() => []))
  const files = entries.flatMap((entry) => (entry.isFile() && !entry.name.startsWith(".") ? entry.name : []))
  const isOwn = (name: string): boolean => name === INDEX || /\.(png|webp|jpg)$/.test(name)
  if (files.length > 0 && !(files.includes(INDEX) && files.every(isOwn))) {
    return yield* new UsageError({ message: `${path} is both an input and --out. Give --out a folder of its own.` })
  }
})

async function* entriesOf(folder: string, exclusions: Exclusions): AsyncGenerator<string | Skipped> {
  // Latin-1 keeps each name's bytes, so that one which is not UTF-8 can be told from one that is.
  for (const raw of (await readdir(folder, "latin1")).sort()) {
    const name = Buffer.from(raw, "latin1")
    const path = join(folder, name.toString())
    if (raw.startsWith(".") || exclusions.roots.has(resolve(path))) continue
    if (isUtf8(name)) yield* visit(path, exclusions, false)
    else yield unreadable(path, "its name is not UTF-8. Rename it")
  }
}

async function* visit(path: string, exclusions: Exclusions, isRoot: boolean): AsyncGenerator<string | Skipped> {
  try {
    const stats = isRoot ? await stat(path, { bigint: true }) : await lstat(path, { bigint: true })
    if (!stats.isDirectory()) {
      if (!stats.isSymbolicLink() || !(await stat(path)).isDirectory()) yield path
    } else if (isRoot || !exclusions.own.has(identityOf(stats))) {
      yield* entriesOf(path, exclusions)
    }
  } catch (error) {
    yield unreadable(path, describe(error))
  }
}

async function* visitAll(roots: ReadonlyArray<Root>, own: ReadonlyArray<string>): AsyncGenerator<string | Skipped> {
  const exclusions = {
    own: await identitiesOf(own),
    roots: new Set(roots.map(({ path }) => resolve(path)))
  }
  for (const { path } of roots) yield* visit(path, exclusions, true)
}

/** Passes over hidden entries, linked folders and the folders in `own`, unless they are roots. */
export const walk = (roots: ReadonlyArray<Root>, own: ReadonlyArray<string>): Stream.Stream<string | Skipped> =>
  Stream.orDie(Stream.suspend(() => Stream.fromAsyncIterable(visitAll(roots, own), (error) => error)))
