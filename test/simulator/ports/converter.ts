/** A converter whose output names the bytes that it read, and differs on every call, as a real one's may. */
import { Converter } from "docflow"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { isPoison } from "../history.js"
import type { Host } from "../world/host.js"
import { digestOf, SECRET, type World } from "../world/world.js"
import { call, HANG, type Port, UNRULY_TEXT, watched } from "./call.js"

export const TRANSFORM = "transform-v7"
export const VERDICTS: ReadonlyArray<string> = ["corrupt", "encrypted_unsupported", "unsupported_type"]

const EXITS = {
  corrupt: "ok",
  encrypted_unsupported: "ok",
  unsupported_type: "ok",
  deadline_exceeded: "killed",
  memory_limit: "killed",
  pixel_limit: "ok",
  output_limit: "ok",
  converter_unavailable: "not_started",
  converter_crashed: "signal"
} as const

export const converterPort: Port = {
  name: "converter",
  calls: { validate: 1, preview: 1, metadata: 1 },
  faults: [...Object.keys(EXITS), "defect", HANG],
  losesReplies: false
}

const mediaType = "application/pdf"

const failure = (how: string): Exit.Exit<never, Converter.ConverterError> => {
  if (how === "defect") return Exit.die(new Error(UNRULY_TEXT))
  const reason = how as keyof typeof EXITS
  const message = reason === "converter_crashed" ? UNRULY_TEXT : `The converter says ${reason}.`
  return Exit.fail(new Converter.ConverterError({ reason, message, exit: EXITS[reason] }))
}

export const makeConverter = (world: World, host: Host): Converter.Service => {
  const convert = <A>(stage: string, { path }: Converter.Source, make: (stamp: string) => A) =>
    Effect.suspend(() => {
      const dice = world.diceFor(`converter ${stage}`)
      const view = [...world.database.runs.values()].find(({ run }) =>
        path.endsWith(`/${(run.input as { blob?: string }).blob}`)
      )
      const read = () => digestOf(world.blobs.readLocalFile(path) ?? new Uint8Array())
      const fail = (how: string) => {
        if (VERDICTS.includes(how)) world.announce("judged", { digest: read() })
        return failure(how)
      }
      const perform = () => {
        const digest = read()
        const content = world.contents.get(digest)
        // Damage can leave a file that still opens.
        if (content === undefined && dice.odds(0.5)) return fail("corrupt")
        if (stage === "preview" && isPoison(content ?? "") && world.armed) {
          world.count("fault: poison")
          world.act({ do: "crash", ms: 100 }, host)
        }
        return Exit.succeed(make(`${SECRET} ${digest} ${dice.below(1e9)}`))
      }
      const workMs = world.history.setup.latencyMs > 0 ? dice.pick([0, 0, 20, 150]) : 10
      const converting = call(world, host, { name: `converter.${stage}`, perform, fail, workMs })
      // Killing a process takes a moment.
      const killable = Effect.onInterrupt(converting, () => Effect.sleep(5))
      return watched(world, host, { run: view?.run.id, stage }, killable)
    })
  return {
    transforms: { preview: TRANSFORM, metadata: TRANSFORM },
    validate: (source) => convert("validate", source, () => ({ mediaType })),
    preview: (source) => convert("preview", source, (stamp) => ({ image: Buffer.from(stamp) })),
    metadata: (source) =>
      convert("metadata", source, (title) => ({ mediaType, bytes: source.bytes, title, author: "\u0000A\ud83d" }))
  }
}
