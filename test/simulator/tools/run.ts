import { fileURLToPath } from "node:url"
import { outputOf } from "../../support/processes.js"

/** As a bundle, which runs histories faster than the test runner's modules do. */
export const runSimulator = (...args: Array<string>) =>
  outputOf(process.execPath, [fileURLToPath(new URL("simulate.mjs", import.meta.url)), ...args])
