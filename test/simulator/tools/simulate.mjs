// npm run simulate -- --help
import { spawn } from "node:child_process"
import { once } from "node:events"
import { withBundle } from "./bundle.mjs"

await withBundle("main.ts", new Map(), async (program) => {
  // Ctrl-C reaches the child too; this process stays to remove the bundle.
  process.on("SIGINT", () => {})
  const [code] = await once(
    spawn(process.execPath, ["--max-semi-space-size=64", program, ...process.argv.slice(2)], { stdio: "inherit" }),
    "exit"
  )
  process.exitCode = code ?? 1
})
