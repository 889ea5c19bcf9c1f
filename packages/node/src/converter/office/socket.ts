/** The one file that LibreOffice keeps outside its profile, whatever TMPDIR says, and leaves behind when it is killed. */
import { createHash } from "node:crypto"
import { existsSync, realpathSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import { isWindows } from "../tree.js"

export const profileOf = (scratch: string): string => join(scratch, "libreoffice")

/** It uses the first that is writable. */
export const SOCKET_FOLDERS: ReadonlyArray<string> = ["/tmp", "/var/tmp"]

/** Where the LibreOffice of a scratch folder takes requests. */
export const socketsOf = (scratch: string): Array<string> => {
  if (isWindows || !existsSync(dirname(scratch))) return []
  // The name is a digest of the profile's real path, as LibreOffice writes it in a URL.
  const profile = profileOf(join(realpathSync(dirname(scratch)), basename(scratch)))
  const url = `file://${encodeURI(profile).replace(/[;?#]/g, encodeURIComponent)}`
  const digest = [...createHash("md5").update(url, "utf16le").digest()].map((byte) => byte.toString(16)).join("")
  return SOCKET_FOLDERS.map((folder) => join(folder, `OSL_PIPE_${process.getuid?.()}_SingleOfficeIPC_${digest}`))
}
