// A small file system that can really be filled.
import { spawnSync } from "node:child_process"
import * as fs from "node:fs"
import { join } from "node:path"
import { scratchFolder } from "./database.mjs"

/** Undefined where a tmpfs cannot be mounted: that takes root on Linux. */
export function mountDisk(scope, mebibytes) {
  const folder = scratchFolder(scope)
  if (spawnSync("mount", ["-t", "tmpfs", "-o", `size=${mebibytes}m`, "tmpfs", folder]).status !== 0) return undefined
  const unmount = () => void spawnSync("umount", ["--lazy", folder])
  process.on("exit", unmount)
  scope.defer(() => {
    process.off("exit", unmount)
    unmount()
  })
  const ballast = join(folder, "ballast")
  return {
    folder,
    fill: async () => {
      const error = await fs.promises.appendFile(ballast, Buffer.alloc(mebibytes * 2 ** 20)).catch((error) => error)
      if (error?.code !== "ENOSPC") throw new Error("The disk did not fill", { cause: error })
    },
    free: () => fs.promises.rm(ballast)
  }
}
