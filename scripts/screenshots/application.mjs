// An application's jobs and schedules, and a converter and receiver that have trouble with marked files.
import { readFileSync } from "node:fs"
import { Converter, Cron, Discard, Job, Notifier, Retry, Workflow } from "docflow"
import { FakeNotifier } from "docflow/testing"
import { Effect, Schema } from "effect"

const index = Job.make("search-index", {
  args: Schema.Struct({ collection: Schema.String, batch: Schema.Number }),
  queue: "indexing",
  concurrency: 2,
  retry: { maxAttempts: 4 },
  run: ({ batch }, { attempt }) => {
    const busy = batch % 211 === 0 || (batch % 29 === 0 && attempt === 1)
    const failure = new Retry({ reason: "index_unavailable", message: "The search cluster answered 503." })
    return Effect.delay(busy ? failure : Effect.void, 1500 + (batch % 7) * 300)
  }
})

const mail = Job.make("send-receipt", {
  args: Schema.Struct({ to: Schema.String }),
  queue: "mail",
  tags: ["billing"],
  run: ({ to }) => (to.includes("@") ? Effect.void : new Discard({ fault: "input", reason: "bad_address" }))
})

const step = (seconds) => () => Effect.sleep(seconds * 1000)

const statement = Workflow.make("monthly-statement", {
  input: Schema.Struct({ tenant: Schema.String, month: Schema.String })
})
  .stage("collect", { queue: "reports", run: step(6) })
  .stage("usage", { queue: "reports", after: ["collect"], run: step(14) })
  .stage("exchange-rates", {
    queue: "reports",
    after: ["collect"],
    retry: { maxAttempts: 20 },
    run: () => Effect.delay(new Retry({ reason: "rates_unavailable", message: "The provider did not answer." }), 5000)
  })
  .stage("render", { queue: "reports", after: ["usage", "exchange-rates"], run: step(3) })

const report = Job.make("usage-report", {
  args: Schema.Struct({ period: Schema.String }),
  queue: "reports",
  run: step(4)
})

export const jobs = { index, mail, statement, report }

export const cron = [
  Cron.make(report, { name: "usage-recent", expression: "*/10 * * * *", args: { period: "recent" } }),
  Cron.make(report, {
    name: "usage-nightly",
    expression: "30 2 * * *",
    timeZone: "Europe/Berlin",
    args: { period: "day" }
  }),
  Cron.make(report, { name: "usage-weekly", expression: "0 6 * * 1", args: { period: "week" } })
]

export const marked = (pdf, trouble) => Buffer.concat([pdf, Buffer.from(`%trouble ${trouble}\n`)])

const failing = (reason, message) => new Converter.ConverterError({ reason, message, exit: "signal" })

export function troubled(converter) {
  const tries = new Map()
  const preview = (source, ...rest) =>
    Effect.suspend(() => {
      const [, trouble] = /%trouble (\w+)/.exec(readFileSync(source.path, "latin1")) ?? []
      tries.set(source.path, (tries.get(source.path) ?? 0) + 1)
      if (trouble === "stuck") return Effect.never
      if (trouble === "memory") return failing("memory_limit", "The converter needed more memory than it may use.")
      if (trouble === "crash" || (trouble === "flaky" && tries.get(source.path) < 3)) {
        return failing("converter_crashed", "The converter ended without an answer.")
      }
      return converter.preview(source, ...rest)
    })
  return { ...converter, preview }
}

export const notifier = FakeNotifier.make(({ body }) =>
  JSON.parse(body).data.ref === "refused"
    ? new Notifier.NotifierError({ reason: "receiver_refused", message: "The receiver answered 410." })
    : undefined
)
