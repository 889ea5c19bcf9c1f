/** The one file that LibreOffice keeps outside its profile, whatever TMPDIR says, and leaves behind when it is killed. */
import { createHash } from "node:crypto"
import { join } from "node:path"
import { pathToFileURL } from "node:url"

export const profileOf = (scratch: string): string => join(scratch, "libreoffice")

/** Where the LibreOffice of a scratch folder takes requests. It uses the first of the two folders that is writable. */
export const socketsOf = (scratch: string): Array<string> => {
  const digest = createHash("md5")
    .update(pathToFileURL(profileOf(scratch)).href, "utf16le")
    .digest()
  const name = `OSL_PIPE_${process.getuid?.()}_SingleOfficeIPC_${[...digest].map((byte) => byte.toString(16)).join("")}`
  return process.platform === "win32" ? [] : ["/tmp", "/var/tmp"].map((folder) => join(folder, name))
}
