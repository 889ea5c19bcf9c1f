/** The process behind FixtureConverter. */
import { spawn } from "node:child_process"
import { createHash } from "node:crypto"
import { once } from "node:events"
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { answer } from "../converter/child/answer.js"
import { readThrough } from "../converter/child/input.js"
import { send, serve } from "../converter/child/serve.js"
import { makeShelf } from "../converter/child/shelf.js"
import { sniff } from "../converter/child/sniff.js"
import { Failure } from "../converter/failure.js"
import type { Request, Setup } from "../converter/protocol.js"
import type { Fault, Hang } from "../FixtureConverter.js"

const SIDE = 64
const STUBBORN = 'process.on("SIGTERM", () => {}); setInterval(() => {}, 1e9); console.log()'

/** Stops the event loop, as a parser stuck in native code does. */
const block = (millis?: number): void => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, millis)

const hang = async ({ scratch }: Setup): Promise<never> => {
  const scratchFile = join(scratch, "half-written.png")
  writeFileSync(scratchFile, "unfinished")
  const forked = spawn(process.execPath, ["-e", STUBBORN], { stdio: ["ignore", "pipe", "ignore"] })
  await once(forked.stdout, "data")
  const notice: Hang = { pids: [process.pid, forked.pid as number], scratchFile }
  await send({ _tag: "Notice", notice })
  for (;;) block()
}

const hog = (): never => {
  const held: Array<Buffer> = []
  for (;;) {
    held.push(Buffer.alloc(16 * 2 ** 20, 1))
    block(5)
  }
}

const shelf = makeShelf(async (input) => {
  const hash = createHash("sha256")
  readThrough(input, (piece) => hash.update(piece))
  const digest = hash.digest()
  const stripe = (_: unknown, index: number): number => digest.readInt32BE(4 * Math.floor(index / (SIDE * 8)))
  return {
    mediaType: (await sniff(input).catch(() => undefined))?.mediaType ?? "application/octet-stream",
    metadata: async () => ({ pages: 1, width: SIDE, height: SIDE, title: digest.toString("hex", 0, 8) }),
    countPages: async () => 1,
    render: async () => ({ width: SIDE, height: SIDE, pixels: Int32Array.from({ length: SIDE * SIDE }, stripe) })
  }
})

serve<Request & { readonly fault: Fault }>((setup) => async ({ fault, ...request }) => {
  switch (fault) {
    case "none":
      return shelf(request, (document) => answer(request, document))
    case "unavailable":
      throw new Failure("converter_unavailable", "The fixture converter was told to be unavailable.")
    case "crash":
      process.kill(process.pid, "SIGKILL")
      return new Promise(() => {})
    case "no_output":
      return process.exit(0)
    case "empty_output":
      return { image: new Uint8Array(0) }
    case "huge_output":
      return { image: new Uint8Array(setup.maxOutputBytes + 1) }
    case "memory_hog":
      return hog()
    case "hang":
      return hang(setup)
    default:
      throw new Failure(fault, "The fixture converter was told to reject this file.")
  }
})
