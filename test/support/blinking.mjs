/** The commands, with a database that drops the first call of each read once the worker has announced itself. */
import { Cron, Job, Reader, Store } from "docflow"
import { Cli } from "docflow/cli"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"

let serving = false
const write = process.stderr.write.bind(process.stderr)
process.stderr.write = (text, ...rest) => {
  serving ||= String(text).startsWith("Serving")
  return write(text, ...rest)
}

const dropped = new Set()
const blink = (name, read) =>
  Effect.suspend(() => {
    if (!serving || dropped.has(name)) return read
    dropped.add(name)
    return new Store.StoreError({ reason: "unavailable", message: `no answer to ${name}` })
  })

const blinking = (reader) => ({
  ...reader,
  queues: blink("queues", reader.queues),
  records: (filter) =>
    filter.id === undefined && ["plan", "schedule"].includes(filter.kind)
      ? blink(filter.kind, reader.records(filter))
      : reader.records(filter)
})

const tick = Job.make("tick", { args: Schema.Null, run: () => Effect.void })

Cli.main(process.argv.slice(2), {
  workflows: [tick],
  cron: [Cron.make(tick, { expression: "@yearly", args: null })],
  ports: Layer.effect(Reader.Reader, Effect.map(Reader.Reader, blinking))
})
