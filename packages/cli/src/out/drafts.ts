/** A file is written under a draft's name, and then renamed. A run that is killed leaves its drafts behind. */
import { readdir, rm } from "node:fs/promises"
import { join } from "node:path"

const DRAFT = /^\.docflow-draft-(\d+)-[\da-f-]{36}$/

export const draftIn = (folder: string): string => join(folder, `.docflow-draft-${process.pid}-${crypto.randomUUID()}`)

const isRunning = (pid: number): boolean => {
  try {
    return process.kill(pid, 0)
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM"
  }
}

/** Call it before this run has a draft there: in a container, the run that was killed had the same process id. */
export const sweepDrafts = async (folder: string): Promise<void> => {
  for (const name of await readdir(folder)) {
    const pid = Number(DRAFT.exec(name)?.[1])
    if (pid === process.pid || (pid > 0 && !isRunning(pid))) await rm(join(folder, name), { force: true })
  }
}
