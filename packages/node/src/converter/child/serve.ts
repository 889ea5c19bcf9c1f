/** The child's side of the protocol. */
import { createRequire } from "node:module"
import { Worker } from "node:worker_threads"
import { Failure, overOutput } from "../failure.js"
import type { Message, Reply, Setup } from "../protocol.js"
import { perish } from "./orphan.js"

export interface Watch {
  readonly setup: Setup
  /** Holds 1 while a request is being served. */
  readonly busy: Int32Array
}

export type Handler<R> = (request: R) => Promise<object>

/** A WASM heap never shrinks, so a child that holds this much after a request is replaced. */
const SPENT_MIB = 384

export const send = (message: Message): Promise<void> =>
  new Promise((resolve) => process.send?.(message, undefined, undefined, () => resolve()))

const checkOutput = (result: object, { maxOutputBytes }: Setup): void => {
  const bytes = "image" in result && result.image instanceof Uint8Array ? result.image.length : 0
  if (bytes > maxOutputBytes) throw overOutput(maxOutputBytes)
}

/** An unforeseen error is never a verdict on the document, and its message may quote one. */
const failureOf = (error: unknown): Failure => {
  if (error instanceof Failure) return error
  const kind = error instanceof Error ? ((error as NodeJS.ErrnoException).code ?? error.name) : "an unknown error"
  return new Failure("converter_crashed", `The converter failed with ${kind}.`)
}

/** These may have been thrown through WASM frames, leaving the heap unsound. */
const FATAL: ReadonlyArray<Failure["reason"]> = ["memory_limit", "converter_crashed", "converter_unavailable"]

const answer = async <R>(handle: Handler<R>, request: R, setup: Setup): Promise<Reply> => {
  const hasGrown = (): boolean => process.memoryUsage.rss() > Math.min(SPENT_MIB, setup.memoryMiB * 0.75) * 2 ** 20
  try {
    const result = await handle(request)
    checkOutput(result, setup)
    return { _tag: "Done", result, spent: hasGrown() }
  } catch (error) {
    const { reason, message } = failureOf(error)
    return { _tag: "Failed", reason, message, spent: FATAL.includes(reason) || hasGrown() }
  }
}

/** With `once` it takes one request, so that the pool then ends whatever that left running. */
export const serve = <R>(makeHandler: (setup: Setup) => Handler<R>, { once = false } = {}): void => {
  const setup = JSON.parse(process.argv[2] ?? "") as Setup
  // A service manager signals every process at once. The worker decides when its conversions end.
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => {})
  process.on("disconnect", () => perish(setup.scratch))
  if (!process.connected) perish(setup.scratch)

  const busy = new Int32Array(new SharedArrayBuffer(4))
  const workerData: Watch = { setup, busy }
  new Worker(createRequire(import.meta.url).resolve("#bin/converter-watchdog"), { workerData })

  const handle = makeHandler(setup)
  process.on("message", async (request: R) => {
    Atomics.store(busy, 0, 1)
    Atomics.notify(busy, 0)
    const reply = await answer(handle, request, setup)
    Atomics.store(busy, 0, 0)
    await send({ ...reply, spent: reply.spent || once })
  })
  void send({ _tag: "Ready" })
}
