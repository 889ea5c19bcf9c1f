import { NodeConverter } from "docflow/node"
import { Effect } from "effect"
import { INSTALL_LIBREOFFICE, locate } from "../../src/converter/office/locate.js"

export const soffice = locate(Effect.runSync(NodeConverter.config).libreOffice)

if (soffice === undefined) {
  const message = `Office previews are not tested. ${INSTALL_LIBREOFFICE}`
  if (process.env.CI) throw new Error(message)
  console.warn(message)
}
