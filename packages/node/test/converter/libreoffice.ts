import { NodeConverter } from "docflow/node"
import { Effect, Option } from "effect"

export const soffice = Option.getOrUndefined(Effect.runSync(NodeConverter.findLibreOffice))

if (soffice === undefined) {
  const message = `Office previews are not tested. ${NodeConverter.INSTALL_LIBREOFFICE}`
  if (process.env.CI) throw new Error(message)
  console.warn(message)
}
