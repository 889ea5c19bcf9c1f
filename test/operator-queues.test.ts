import { describe, expect } from "@effect/vitest"
import { Job, Queues, Snooze } from "docflow"
import { Effect, Schema } from "effect"
import { MEMORY_AND_SQL, use } from "./support/backends.js"
import { makeOperators } from "./support/operators.js"
import { scenarios } from "./support/scenario.js"
import { until } from "./support/time.js"

const mail = (run, options = {}) => Job.make("mail", { args: Schema.Number, queue: "mail", run, ...options })
const idle = { paused: false, due: 0, scheduled: 0, running: 0, delayMs: 0, holds: [] }

describe.each(MEMORY_AND_SQL)("queues on %s", (backend) => {
  const test = scenarios(Effect.flatMap(use[backend](), (database) => makeOperators(database, ["mail", "other"])))

  test("lists those of current plans, and those with jobs or settings", function* ({ engine, queues }) {
    const job = mail(() => Effect.void)
    yield* engine.start(job, 1)
    yield* engine.start(job, 2, { delay: "1 hour" })
    yield* engine.register(mail(() => Effect.void, { queue: "post" }))
    yield* queues.scale("other", 3)
    const all = yield* queues.list
    expect(all).toEqual([
      { ...idle, queue: "mail", due: 1, scheduled: 1 },
      { ...idle, queue: "other", scale: 3 },
      { ...idle, queue: "post" }
    ])
    expect(all.every(Schema.is(Queues.Queue))).toBe(true)
    const misspelt = [
      queues.show,
      queues.pause,
      queues.resume,
      (name) => queues.scale(name, 1),
      (name) => queues.limit(name, {})
    ]
    for (const call of misspelt) {
      expect((yield* Effect.flip(call("male"))).message).toBe('There is no queue "male". Use: mail, other, post.')
    }
  })

  test.live("pauses, scales and resumes a running worker", function* ({ engine, link, queues, work }) {
    const job = mail(() => Effect.never)
    yield* queues.pause("mail")
    yield* engine.startMany(job, [{ input: 1 }, { input: 2 }, { input: 3 }, { input: 4 }])
    yield* work([job], { grace: 0, pollInterval: 10 })
    const settled = Effect.suspend(() => {
      const seen = link.exchanges.length
      const polled = Effect.sync(() => link.exchanges.length > seen + 1)
      return Effect.zipRight(until(polled), queues.show("mail"))
    })
    expect(yield* settled).toMatchObject({ paused: true, due: 4, running: 0 })
    yield* queues.scale("mail", 2)
    yield* queues.resume("mail")
    expect(yield* settled).toMatchObject({ paused: false, due: 2, running: 2 })
    yield* queues.scale("mail", null)
    expect(yield* settled).toMatchObject({ due: 0, running: 4 })
  })

  test("lifts holds on resume", function* ({ engine, queues, work }) {
    const job = mail((n) => (n === 1 ? new Snooze({ delay: "1 hour", reason: "busy", hold: "tenant" }) : Effect.void))
    yield* engine.start(job, 1, { tenant: "acme" })
    yield* work([job])
    const { holds } = yield* until(queues.show("mail"), (queue) => queue.holds.length > 0)
    expect(holds).toEqual([{ tenant: "acme", until: "1970-01-01T01:00:00.000Z" }])
    const { run } = yield* engine.start(job, 2, { tenant: "acme" })
    expect(yield* queues.resume("mail")).toMatchObject({ holds: [] })
    expect(yield* queues.show("mail")).toMatchObject({ holds: [] })
    yield* until(engine.get(run), (view) => view.run.state === "completed")
  })

  test("changes only what is given, writes only a change, and leaves no empty record", function* (given) {
    const { counts, queues, reader } = given
    const limits = { concurrency: 5, tenantRate: { count: 2, per: "1 minute" }, fair: true } as const
    yield* queues.limit("mail", limits)
    yield* queues.limit("mail", limits)
    yield* queues.resume("mail")
    yield* queues.limit("other", { rate: null })
    // The change, and its audit entry before and after.
    expect(counts.commits).toBe(3)
    expect(yield* queues.limit("mail", { concurrency: null, tenantRate: undefined, tenantConcurrency: 1 })).toEqual({
      ...idle,
      queue: "mail",
      tenantConcurrency: 1,
      tenantRate: { count: 2, perMs: 60_000 },
      fair: true
    })
    yield* queues.limit("mail", { tenantConcurrency: null, tenantRate: null, fair: false })
    expect(yield* reader.records({ kind: "queue" })).toEqual([])
  })

  test.live("keeps each of several changes made at once", function* ({ open, queues }) {
    const [a, b] = [yield* open, yield* open]
    const changes = [queues.pause("mail"), a.queues.scale("mail", 2), b.queues.limit("mail", { concurrency: 3 })]
    yield* Effect.all(changes, { concurrency: "unbounded" })
    expect(yield* queues.show("mail")).toMatchObject({ paused: true, scale: 2, concurrency: 3 })
  })

  test("refuses what is out of range, and writes nothing", function* ({ counts, queues }) {
    const refusals = [
      [queues.scale("mail", 0), /scale must be a whole number from 1 to 100,000. To stop it, pause it/],
      [queues.scale("mail", undefined as never), /scale must be/],
      [queues.limit("mail", { fair: true, concurrency: 1.5 }), /concurrency must be a whole number/],
      [queues.limit("mail", { tenantConcurrency: 0 }), /tenantConcurrency must be/],
      [queues.limit("mail", { rate: { count: 1, per: "32 days" } }), /rate must be .* 1 ms to 31 days/],
      [queues.limit("mail", { tenantRate: { count: 1, per: "soon" as never } }), /tenantRate must be/],
      [queues.limit("mail", { rate: 5 as never }), /rate must be/],
      [queues.limit("mail", { concurency: 1 } as never), /no limit "concurency". Use: concurrency, /]
    ] as const
    for (const [call, message] of refusals) {
      expect(yield* Effect.flip(call)).toMatchObject({ _tag: "InvalidInput", message: expect.stringMatching(message) })
    }
    expect(counts.commits).toBe(0)
  })
})
