import readExif from "exif-reader"
import { isoDate } from "../child/dates.js"
import type { Description } from "../child/format.js"

/** exif-reader gives the camera's wall-clock time as if it were UTC. A clock that was never set gives zeros. */
const dateOf = (wallClock: unknown, offset: unknown): string | undefined => {
  if (!(wallClock instanceof Date) || !(wallClock.getUTCFullYear() >= 1900)) return undefined
  const local = wallClock.toISOString().slice(0, 19)
  return isoDate(`${local}${offset}`) ?? isoDate(local)
}

export const describeExif = (exif: Buffer | undefined): Description => {
  if (exif === undefined) return {}
  try {
    const { Image, Photo } = readExif(exif)
    return {
      author: typeof Image?.Artist === "string" ? Image.Artist : undefined,
      createdAt: dateOf(Photo?.DateTimeOriginal, Photo?.OffsetTimeOriginal),
      modifiedAt: dateOf(Image?.DateTime, Photo?.OffsetTime)
    }
  } catch {
    // Damaged EXIF does not spoil a photo.
    return {}
  }
}
