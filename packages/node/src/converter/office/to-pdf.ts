/** Turns an office file into a PDF, or finds whose fault it is that it cannot. */
import { rmSync, statfsSync } from "node:fs"
import { mkdtemp, writeFile } from "node:fs/promises"
import { join } from "node:path"
import type { Input } from "../child/input.js"
import { Failure, SETTINGS, unavailable } from "../failure.js"
import type { Setup } from "../protocol.js"
import { WHOLE_FOLDER } from "../tree.js"
import { confined, type Launcher } from "./confine.js"
import { type Application, damaged, type OfficeFile } from "./kinds.js"
import { makeConvert } from "./libreoffice.js"
import { INSTALL_LIBREOFFICE, locate } from "./locate.js"
import { copyUnlinked, keepsLinks } from "./unlink.js"

export interface Converted {
  readonly path: string
  readonly remove: () => void
}

export type ToPdf = (input: Input, file: OfficeFile, firstPageOnly: boolean) => Promise<Converted>

const MIB = 2 ** 20
/** What LibreOffice may need beside a document's unpacked parts. */
const SPARE_BYTES = 64 * MIB

const BODIES: Readonly<Record<Application, string>> = { writer: "text", calc: "spreadsheet", impress: "presentation" }

const blankDocument = (body: string): string =>
  '<?xml version="1.0"?><office:document xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0" ' +
  `office:version="1.2" office:mimetype="application/vnd.oasis.opendocument.${body}">` +
  `<office:body><office:${body}/></office:body></office:document>`

const diskTrouble = (error: unknown): never => {
  throw error instanceof Failure ? error : unavailable("Cannot write to the temporary folder", error)
}

const checkUnpacked = ({ memoryMiB }: Setup, { bytes }: Input, { zip }: OfficeFile): void => {
  const unpackedBytes = zip?.unpackedBytes ?? bytes
  // Video and photos are stored as they are, and need not fit in memory.
  if (unpackedBytes - bytes <= memoryMiB * MIB) return
  const message = `The document unpacks to ${Math.ceil(unpackedBytes / MIB)} MiB, over the limit of ${memoryMiB} MiB.`
  throw new Failure("memory_limit", `${message} Raise ${SETTINGS.memoryMiB}.`)
}

const UNCONFINED =
  "This file could show other files on the worker's disk, and LibreOffice cannot be confined here. " +
  `Use Linux 5.13 or later with Landlock and Perl, or set ${SETTINGS.confineLibreOffice}=false if you trust the documents.`

export const makeToPdf = (setup: Setup): ToPdf => {
  const convert = makeConvert(setup)
  let confinement: Launcher | undefined

  const launcherFor = async (input: Input, file: OfficeFile): Promise<Launcher> => {
    const program = locate(setup.libreOffice)
    if (program === undefined) throw new Failure("preview_unavailable", INSTALL_LIBREOFFICE)
    checkUnpacked(setup, input, file)
    if (!setup.confineLibreOffice) return [program]
    confinement ??= await confined(setup, program)
    if (confinement === undefined && (await keepsLinks(input, file)))
      throw new Failure("preview_unavailable", UNCONFINED)
    return confinement ?? [program]
  }

  /** The file is to blame only if there was room to work, and a sound one of its kind converts. */
  const explain = async (launcher: Launcher, folder: string, input: Input, file: OfficeFile): Promise<Failure> => {
    const { application, zip } = file
    const { bavail, bsize } = statfsSync(folder)
    if (bavail * bsize < (zip?.unpackedBytes ?? input.bytes) + SPARE_BYTES)
      return unavailable("Cannot convert", "the temporary folder is full")
    const path = join(folder, "blank.xml")
    await writeFile(path, blankDocument(BODIES[application])).catch(diskTrouble)
    if (await convert(launcher, { path, application, firstPageOnly: true })) return damaged()
    const remedy = `Install it (on Debian or Ubuntu: apt-get install libreoffice-${application}).`
    return new Failure("preview_unavailable", `LibreOffice has no working ${application} component. ${remedy}`)
  }

  return async (input, file, firstPageOnly) => {
    const launcher = await launcherFor(input, file)
    const folder = await mkdtemp(join(setup.scratch, "office-")).catch(diskTrouble)
    const remove = (): void => rmSync(folder, WHOLE_FOLDER)
    try {
      // Alone in a folder, it has no neighbours to link to, and no name that could be taken for an option.
      const path = join(folder, "document")
      await copyUnlinked(input, file, path).catch(diskTrouble)
      const pdf = await convert(launcher, { path, application: file.application, filter: file.filter, firstPageOnly })
      if (pdf === undefined) throw await explain(launcher, folder, input, file)
      rmSync(path)
      return { path: pdf, remove }
    } catch (error) {
      remove()
      throw error
    }
  }
}
