/** Keeps intake from filling a disk. */
import { statfs } from "node:fs/promises"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { CommandError } from "../errors.js"
import { size } from "../terminal/text.js"

/** For the embedded database's log, which grows 16 MiB at a time between checkpoints. */
const FLOOR_BYTES = 64 * 2 ** 20
/** For one document's artifacts, and their copies. */
const ARTIFACT_BYTES = 2 * 2 ** 20

/** Holds room for one input and its artifacts until the scope closes. Fails only if no other holder is left to wait for. */
export type Reserve = (bytes: number) => Effect.Effect<void, CommandError, Scope.Scope>

/** A file system that cannot say, or that reports no size, is taken to have room. */
const freeIn = (folder: string): Effect.Effect<number> =>
  Effect.promise(() =>
    statfs(folder).then(
      ({ bavail, blocks, bsize }) => (blocks > 0 ? bavail * bsize : Number.POSITIVE_INFINITY),
      () => Number.POSITIVE_INFINITY
    )
  )

/** Inputs are copied to `blobs`, if to any disk; the `others` take only small writes. */
export const makeReserve = (blobs: string | undefined, others: ReadonlyArray<string>, free = freeIn): Reserve => {
  const folders = blobs === undefined ? others : [blobs, ...others]
  const held = { documents: 0, bytes: 0 }
  const needed = (folder: string, bytes: number): number =>
    FLOOR_BYTES + (held.documents + 1) * ARTIFACT_BYTES + (folder === blobs ? held.bytes + bytes : 0)
  const hold = (documents: 1 | -1, bytes: number): Effect.Effect<void> =>
    Effect.sync(() => {
      held.documents += documents
      held.bytes += documents * bytes
    })

  return Effect.fnUntraced(function* (bytes) {
    while (true) {
      const disks = yield* Effect.forEach(folders, (folder) => Effect.map(free(folder), (left) => ({ folder, left })))
      const short = disks.find(({ folder, left }) => left < needed(folder, bytes))
      if (short === undefined) return yield* Effect.acquireRelease(hold(1, bytes), () => hold(-1, bytes))
      if (held.documents === 0) {
        const message = `Stopped before the disk fills: ${short.folder} has ${size(short.left)} free, and the next file needs ${size(needed(short.folder, bytes))}. Free some space, then run the same command to go on.`
        return yield* new CommandError({ message })
      }
      yield* Effect.sleep("100 millis")
    }
  })
}
