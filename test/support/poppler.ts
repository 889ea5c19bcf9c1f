import { spawnSync } from "node:child_process"

/** CI installs it, so there its tests fail and are never skipped. */
export const hasPoppler = Boolean(process.env.CI) || spawnSync("pdftoppm", ["-v"]).error === undefined
