/** What a TIFF says of its pictures, and sharp does not pass on. */
import { type Bytes, read } from "../child/input.js"

export interface Picture {
  /** Its place in the file, from 0. */
  readonly index: number
  /** A smaller copy of another picture. */
  readonly isThumbnail: boolean
  /** Others hang from it, as a camera's raw data does from its thumbnail. */
  readonly hasChildren: boolean
  /** A pixel's height over its width. A fax's is about 2. */
  readonly pixelShape: number
}

const [SUBFILE_TYPE, X_RESOLUTION, Y_RESOLUTION, SUB_IFDS] = [254, 282, 283, 330]
const [SHORT, RATIONAL] = [3, 5]

/** No fax or scanner goes further, so resolutions that differ by more are a mistake. */
const MAX_STRETCH = 5

/** The first `count` pictures. Where the file is damaged, they are ordinary ones. */
export const picturesOf = (file: Bytes, count: number): Array<Picture> => {
  const isLittleEndian = read(file, 0, 1).toString() === "I"
  const integer = (position: number, bytes: number): number => {
    const digits = read(file, position, bytes)
    return (isLittleEndian ? digits.reverse() : digits).reduce((sum, digit) => sum * 256 + digit, 0)
  }
  // BigTIFF has wider fields.
  const [word, countBytes] = integer(2, 2) === 43 ? [8, 8] : [4, 2]
  const entryBytes = 4 + 2 * word

  const numberIn = (entry: number | undefined): number => {
    if (entry === undefined) return 0
    const [type, field] = [integer(entry + 2, 2), entry + 4 + word]
    if (type !== RATIONAL) return integer(field, type === SHORT ? 2 : 4)
    const fraction = word === 8 ? field : integer(field, 4)
    return integer(fraction, 4) / integer(fraction + 4, 4)
  }

  let link = word
  return Array.from({ length: count }, (_, index) => {
    const directory = integer(link, word)
    const length = directory === 0 ? 0 : Math.min(integer(directory, countBytes), 0xffff)
    const positions = Array.from({ length }, (_, at) => directory + countBytes + at * entryBytes)
    const entries = new Map(positions.map((entry) => [integer(entry, 2), entry]))
    if (directory !== 0) link = directory + countBytes + length * entryBytes
    const shape = numberIn(entries.get(X_RESOLUTION)) / numberIn(entries.get(Y_RESOLUTION))
    return {
      index,
      isThumbnail: numberIn(entries.get(SUBFILE_TYPE)) % 2 === 1,
      hasChildren: entries.has(SUB_IFDS),
      pixelShape: shape <= MAX_STRETCH && shape >= 1 / MAX_STRETCH ? shape : 1
    }
  })
}
