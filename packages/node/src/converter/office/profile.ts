/** A LibreOffice profile in which a document can run nothing and fetch nothing. */
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fontFolder } from "../child/fonts.js"

const SCRIPTING = "Office.Common/Security/Scripting"

const SETTINGS: ReadonlyArray<readonly [path: string, name: string, value: string | number | boolean]> = [
  [SCRIPTING, "DisableMacrosExecution", true],
  [SCRIPTING, "MacroSecurityLevel", 3],
  [SCRIPTING, "DisableActiveContent", true],
  [SCRIPTING, "BlockUntrustedRefererLinks", true],
  // "Never", which the two number differently.
  ["Office.Writer/Content/Update", "Link", 2],
  ["Office.Calc/Content/Update", "Link", 1],
  ["Office.Common/Misc", "UseLocking", false],
  ["Office.Recovery/AutoSave", "Enabled", false]
]

/** Those for FTP, CMIS, HTTP and WebDAV. Without them, a link that the settings miss still reaches no server. */
const NETWORK_PROVIDERS = ["3", "4", "4a", "6", "12", "12a", "12b", "43"]
const PROVIDERS = "ucb.Configuration/ContentProviders/Local/SecondaryKeys/Office/ProviderData"

const item = (path: string, content: string): string => `<item oor:path="/org.openoffice.${path}">${content}</item>`

const registry = (): string =>
  [
    '<?xml version="1.0" encoding="UTF-8"?>',
    '<oor:items xmlns:oor="http://openoffice.org/2001/registry">',
    ...SETTINGS.map(([path, name, value]) => item(path, `<prop oor:name="${name}"><value>${value}</value></prop>`)),
    ...NETWORK_PROVIDERS.map((id) => item(PROVIDERS, `<node oor:name="Provider${id}" oor:op="remove"/>`)),
    // An SVG can draw any picture on the disk. Office programs save a bitmap beside each, which shows instead.
    item("TypeDetection.GraphicFilter/Filters", '<node oor:name="svg_Import" oor:op="remove"/>'),
    "</oor:items>"
  ].join("\n")

export const writeProfile = (profile: string): void => {
  const user = join(profile, "user")
  mkdirSync(user, { recursive: true })
  writeFileSync(join(user, "registrymodifications.xcu"), registry())
  // Chinese, Japanese and Korean text then shows on a machine that has no fonts for it.
  symlinkSync(fontFolder(), join(user, "fonts"), "junction")
}
