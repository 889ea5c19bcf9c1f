/**
 * Whether an xls file needs a password. Excel also encrypts a workbook that is merely protected against changes, with
 * a published password that every reader tries by itself ([MS-OFFCRYPTO] 2.3.5 and 2.3.6).
 */
import { createHash } from "node:crypto"

const DEFAULT_PASSWORD = Buffer.from("VelvetSweatshop", "utf16le")
const FIRST_BLOCK = Buffer.alloc(4)
const [FILE_PASS, WRITE_PROTECT] = [0x2f, 0x86]
const RC4 = 1

const hash = (algorithm: string, ...parts: ReadonlyArray<Buffer>): Buffer =>
  createHash(algorithm).update(Buffer.concat(parts)).digest()

/** Node's OpenSSL no longer offers it. */
const rc4 = (key: Buffer, data: Buffer): Buffer => {
  const state = Buffer.from(Array.from({ length: 256 }, (_, index) => index))
  let j = 0
  const mix = (i: number, salt: number): number => {
    const a = state.readUInt8(i)
    j = (j + a + salt) % 256
    const b = state.readUInt8(j)
    state[i] = b
    state[j] = a
    return state.readUInt8((a + b) % 256)
  }
  for (let i = 0; i < 256; i++) mix(i, key.readUInt8(i % key.length))
  j = 0
  return Buffer.from(data.map((byte, index) => byte ^ mix(index + 1, 0)))
}

/** `sealed` is 16 random bytes followed by their hash. */
const unseals = (algorithm: string, key: Buffer, sealed: Buffer): boolean => {
  const plain = rc4(key, sealed)
  return hash(algorithm, plain.subarray(0, 16)).equals(plain.subarray(16))
}

const opensExcel97 = (header: Buffer): boolean => {
  const salted = Buffer.concat([hash("md5", DEFAULT_PASSWORD).subarray(0, 5), header.subarray(4, 20)])
  const key = hash("md5", hash("md5", ...Array<Buffer>(16).fill(salted)).subarray(0, 5), FIRST_BLOCK)
  return unseals("md5", key, header.subarray(20, 52))
}

const opensCryptoApi = (header: Buffer): boolean => {
  const keyBytes = (header.readUInt32LE(28) || 40) / 8
  const verifier = header.subarray(12 + header.readUInt32LE(8))
  const key = hash("sha1", hash("sha1", verifier.subarray(4, 20), DEFAULT_PASSWORD), FIRST_BLOCK).subarray(0, keyBytes)
  const sealed = Buffer.concat([verifier.subarray(20, 36), verifier.subarray(40, 60)])
  return unseals("sha1", keyBytes === 5 ? Buffer.concat([key], 16) : key, sealed)
}

/** `workbook` is the start of the Workbook stream: records, each with its type and length. */
export const needsPassword = (workbook: Buffer): boolean => {
  const after = (records: Buffer): Buffer => records.subarray(4 + records.readUInt16LE(2))
  const second = after(workbook)
  const record = second.readUInt16LE() === WRITE_PROTECT ? after(second) : second
  if (record.readUInt16LE() !== FILE_PASS) return false
  if (record.readUInt16LE(4) !== RC4) return true
  const header = record.subarray(6)
  return !(header.readUInt16LE() === 1 ? opensExcel97(header) : opensCryptoApi(header))
}
