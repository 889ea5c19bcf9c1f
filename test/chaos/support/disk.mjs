// A small file system that can really be filled: a tmpfs in namespaces of its own, which takes no root.
import { execFile } from "node:child_process"
import { promisify } from "node:util"
import { scratchFolder } from "./database.mjs"
import { launch } from "./processes.mjs"
import { until } from "./waiting.mjs"

const HOLD = 'mount -t tmpfs -o "size=$1m" tmpfs "$2" && echo mounted && read -r _'

/** Only its `owner` can write there. Undefined but on a Linux that allows user namespaces. */
export async function mountDisk(scope, mebibytes, owner) {
  if (process.platform !== "linux") return undefined
  const point = scratchFolder(scope, owner)
  const args = ["--map-root-user", "--mount", "sh", "-c", HOLD, "sh", String(mebibytes), point]
  // The disk goes with this process, which ends when its input does.
  const holder = launch(scope, "unshare", args, { ...owner, cwd: point, stdio: "pipe" })
  await until(() => holder.log())
  if (holder.log() !== "mounted\n") return undefined
  const folder = `/proc/${holder.pid}/root${point}`
  const asOwner = (program, ...args) =>
    promisify(execFile)(program, args, { ...owner, cwd: point, env: { PATH: process.env.PATH } })
  return {
    folder,
    copyIn: (path) => asOwner("cp", "-a", path, folder),
    fill: async () => {
      const error = await asOwner("cp", "/dev/zero", `${folder}/ballast`).catch((error) => error)
      if (!error.stderr.includes("No space left")) throw new Error("The disk did not fill", { cause: error })
    },
    free: () => asOwner("rm", `${folder}/ballast`)
  }
}
