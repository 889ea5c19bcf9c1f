/** The process that runs one external program for Tool and ToolConverter, and ends together with all that it left. */
import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { basename, join } from "node:path"
import type { Previews } from "docflow"
import { encode } from "../converter/child/encode.js"
import { fileInput } from "../converter/child/input.js"
import { serve } from "../converter/child/serve.js"
import { runTool } from "../converter/child/tool.js"
import type { Ran, ToolRequest } from "../converter/command.js"
import { Failure, overOutput } from "../converter/failure.js"
import type { Setup } from "../converter/protocol.js"

const POLL_MS = 50

const checkSize = ({ maxOutputBytes }: Setup, bytes = 0): void => {
  if (bytes > maxOutputBytes) throw overOutput(maxOutputBytes)
}

const sizeOf = (path: string): number | undefined => statSync(path, { throwIfNoEntry: false })?.size

/** Never resolves. A program that writes without end is stopped before it fills the disk. */
const watchingSize = (setup: Setup, path: string): Promise<never> =>
  new Promise((_, reject) => {
    setInterval(() => (sizeOf(path) ?? 0) > setup.maxOutputBytes && reject(overOutput(setup.maxOutputBytes)), POLL_MS)
  })

/** A picture that will not decode is the program's fault, and no verdict on the document. */
const previewOf = async (
  setup: Setup,
  name: string,
  path: string,
  rendering: Previews.Rendering
): Promise<Uint8Array> => {
  const images = await (await import("../converter/image/format.js")).make(setup)
  try {
    const picture = await images.open(fileInput(path))
    return await encode(await picture.render(1, rendering.size), rendering)
  } catch (error) {
    const isVerdict = error instanceof Failure && ["corrupt", "unsupported_type"].includes(error.reason)
    throw isVerdict ? new Failure("converter_crashed", `${name} made no PNG, JPEG, WebP, GIF or TIFF picture.`) : error
  }
}

serve<ToolRequest>(
  (setup) =>
    async ({ args, command, env, ok, output, rendering }): Promise<Ran> => {
      const [name, cwd] = [basename(command), join(setup.scratch, "work")]
      mkdirSync(cwd)
      const path = output === undefined ? join(setup.scratch, "stdout") : join(cwd, output)
      const running = runTool(setup, { command, args, cwd, env })
      const { code, signal, stdout } = await Promise.race([running, watchingSize(setup, path)])
      if (code === null) throw new Failure("converter_crashed", `${name} ended with ${signal}.`)
      if (!ok.includes(code)) return { code, output: new Uint8Array(0) }

      if (output === undefined && rendering === undefined) return { code, output: stdout }
      if (output === undefined) writeFileSync(path, stdout)
      const bytes = sizeOf(path)
      if (bytes === undefined)
        throw new Failure("converter_crashed", `${name} ended with code ${code} and no ${output}.`)
      checkSize(setup, bytes)
      const result = rendering ? await previewOf(setup, name, path, rendering) : readFileSync(path)
      checkSize(setup, result.length)
      return { code, output: result }
    },
  { once: true }
)
