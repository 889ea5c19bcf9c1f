import type { BigIntStats } from "node:fs"

/**
 * Names one state of a file: any write, and any other file at its path, gives another stamp. Undefined while the
 * file's last change is so recent that the file system's coarse clock could give the next one the same time.
 */
export const stampOf = ({ ctimeMs, ctimeNs, dev, ino, mtimeNs, size }: BigIntStats): string | undefined => {
  const tickMs = ctimeNs % 1_000_000_000n === 0n ? 2000 : 20
  return Date.now() - Number(ctimeMs) > tickMs ? [dev, ino, size, mtimeNs, ctimeNs].join() : undefined
}
