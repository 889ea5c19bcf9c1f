/** Finds LibreOffice. The worker and its converter processes both ask, so this loads nothing else. */
import { accessSync, constants, statSync } from "node:fs"
import { delimiter, join, resolve } from "node:path"
import { SETTINGS } from "../failure.js"
import { isWindows } from "../tree.js"

export const INSTALL_LIBREOFFICE =
  "Install LibreOffice (on Debian or Ubuntu: apt-get install libreoffice-writer libreoffice-calc libreoffice-impress), " +
  `or set ${SETTINGS.libreOffice} to its soffice program.`

/** Where installers that leave PATH alone put it. */
const USUAL: Partial<Record<NodeJS.Platform, string>> = {
  darwin: "/Applications/LibreOffice.app/Contents/MacOS",
  win32: "C:\\Program Files\\LibreOffice\\program"
}

const isProgram = (path: string): boolean => {
  try {
    accessSync(path, constants.X_OK)
    return statSync(path).isFile()
  } catch {
    return false
  }
}

/** `setting` is the program's path, or false for none. */
export const locate = (setting: string | false | undefined): string | undefined => {
  if (setting === false) return undefined
  const folders = [...(process.env.PATH ?? "").split(delimiter), USUAL[process.platform] ?? ""].filter(Boolean)
  const places = setting ? [setting] : folders.map((folder) => join(folder, isWindows ? "soffice.com" : "soffice"))
  return places.map((place) => resolve(place)).find(isProgram)
}
