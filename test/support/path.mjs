import { existsSync } from "node:fs"
import { delimiter, join } from "node:path"

/** The first program with one of these names on PATH, or else in `folders`. */
export const findProgram = (names, folders = []) =>
  [...(process.env.PATH ?? "").split(delimiter), ...folders]
    .flatMap((folder) => names.map((name) => join(folder, process.platform === "win32" ? `${name}.exe` : name)))
    .find(existsSync)
