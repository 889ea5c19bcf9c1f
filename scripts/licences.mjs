// The programs hold copies of other packages, whose licences ask that their notices go with them.
import { readdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"

function noticeOf(folder) {
  const { author, license, name, version } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"))
  const texts = readdirSync(folder)
    .filter((file) => /^(licen[cs]e|copying|notice)/i.test(file))
    .map((file) => readFileSync(join(folder, file), "utf8").trim())
  return [`${name} ${version}, under ${license}`, ...(texts.length > 0 ? texts : [author?.name ?? author])].join("\n\n")
}

/** `metafiles` are esbuild's. */
export function writeLicences(target, metafiles) {
  const bundled = metafiles.flatMap(({ outputs }) =>
    Object.values(outputs).flatMap(({ inputs }) => Object.keys(inputs))
  )
  const folders = new Set(bundled.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []))
  writeFileSync(
    target,
    `${[...folders]
      .sort()
      .map(noticeOf)
      .join(`\n\n${"-".repeat(80)}\n\n`)}\n`
  )
}
