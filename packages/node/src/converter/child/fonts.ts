/** The fonts that the build copies to dist/fonts. The system's are not used, so every worker draws the same preview. */
import { createRequire } from "node:module"
import { dirname } from "node:path"
import { unavailable } from "../failure.js"

export const FONT_FILES = {
  mono: "DejaVuSansMono.ttf",
  bold: "DejaVuSansMono-Bold.ttf",
  sans: "DejaVuSans.ttf",
  arimo: "Arimo_400Regular.ttf",
  arimoBold: "Arimo_700Bold.ttf",
  arimoItalic: "Arimo_400Regular_Italic.ttf",
  arimoBoldItalic: "Arimo_700Bold_Italic.ttf",
  han: "NotoSansHans-Regular.otf",
  hangul: "NotoSansKR-Regular.otf"
} as const

export const withFont = <A>(file: string, use: (path: string) => A): A => {
  try {
    return use(createRequire(import.meta.url).resolve(`#fonts/${file}`))
  } catch (error) {
    throw unavailable("Cannot load a font (reinstall docflow if this lasts)", error)
  }
}

/** Throws unless every font is in it, since text would be drawn without complaint, and wrongly. */
export const fontFolder = (): string => Object.values(FONT_FILES).map((file) => withFont(file, dirname))[0] as string
