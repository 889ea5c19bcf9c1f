// Writes the `docflow` command as one script with its bytecode. Node's own compile cache would be cold at the first start.
import { writeFileSync } from "node:fs"
import { setFlagsFromString } from "node:v8"
import { build } from "esbuild"

/** `options` are esbuild's, for any program. The library must have been compiled. Gives the metafile. */
export async function writeCommand(script, options) {
  const { bytecodeOf, compile } = await import("../dist/cli/src/precompiled.js")
  const { metafile } = await build({
    ...options,
    entryPoints: ["dist/cli/src/main.js"],
    outfile: script,
    format: "cjs",
    banner: { js: '(function(require,__url){"use strict";' },
    footer: { js: "})" },
    // A script that comes from bytecode cannot call import().
    supported: { "dynamic-import": false },
    define: {
      "import.meta.url": "__url",
      // Where there is no navigator, pg looks at Response to learn its platform, which loads all of fetch.
      navigator: '{"userAgent":"Node.js"}'
    }
  })

  // V8 otherwise compiles a function only when it is first called. The bytecode records the flags, so they go back first.
  setFlagsFromString("--no-lazy")
  const compiled = compile(script)
  setFlagsFromString("--lazy")
  writeFileSync(bytecodeOf(script), compiled.createCachedData())
  return metafile
}
