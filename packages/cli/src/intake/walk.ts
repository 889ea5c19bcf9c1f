/** Finds the files that paths name, one folder at a time. */
import { isUtf8 } from "node:buffer"
import type { BigIntStats } from "node:fs"
import { lstat, readdir, stat } from "node:fs/promises"
import { join, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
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

/** Each path once, and apart from them those that cannot be reached. */
export const rootsOf = (paths: ReadonlyArray<string>): Effect.Effect<[missing: Array<Skipped>, roots: Array<Root>]> =>
  Effect.partition(new Map(paths.map((path) => [path && resolve(path), path])).values(), (path) =>
    reading(path, async () => ({ path, isFolder: (await stat(path)).isDirectory() }))
  )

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
    const stats = await (isRoot ? stat : lstat)(path, { bigint: true })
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
    own: new Set((await Promise.all(own.map(identify))).filter((identity) => identity !== undefined)),
    roots: new Set(roots.map(({ path }) => resolve(path)))
  }
  for (const { path } of roots) yield* visit(path, exclusions, true)
}

/** Passes over hidden entries, linked folders and the folders in `own`, unless they are roots. */
export const walk = (roots: ReadonlyArray<Root>, own: ReadonlyArray<string>): Stream.Stream<string | Skipped> =>
  Stream.orDie(Stream.suspend(() => Stream.fromAsyncIterable(visitAll(roots, own), (error) => error)))
