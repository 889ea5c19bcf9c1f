import { writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Reactivity from "@effect/experimental/Reactivity"
import { PgClient } from "@effect/sql-pg"
import { PgStore } from "docflow/store-pg"
import { Clock, Effect, Either, Exit, Redacted, Scope } from "effect"
import { describe, expect } from "vitest"
import { errandOf } from "../support/errand.mjs"
import { digestOf, run } from "../support/site.mjs"
import { canBreakPostgres, expectSound, open, scenario } from "../support/suite.js"
import { range, sleep, until } from "../support/waiting.mjs"

const acquire = (scope, effect) => {
  const own = Effect.runSync(Scope.make())
  scope.defer(() => run(Scope.close(own, Exit.void)))
  return run(Scope.extend(effect, own))
}

/** Gives a function that prunes as if ten years had passed. */
const pruner = async (scope, { database }) => {
  const clock = Object.assign(Clock.make(), { unsafeCurrentTimeMillis: () => Date.now() + 3650 * 86_400_000 })
  const { store } = await acquire(scope, PgStore.make({ url: database.url, clock }))
  return () => run(store.prune(20))
}

describe.skipIf(!canBreakPostgres).concurrent("on one Postgres", () => {
  scenario("errors with NUL, a lone surrogate, a cycle or 12 MB are stored, and spoil no batch", async (scope) => {
    const site = await open(scope)
    const names = ["sound", "nul", "sound", "surrogate", "sound", "cycle", "sound", "huge"]
    site.calls.hold("left")
    const worker = await site.puppet("a", { errands: true, lease: "1 minute" })
    const started = await run(Effect.forEach(names, (name) => site.engine.start(errandOf(), name)))
    const calls = await site.calls.some("left", names.length)
    // It finds all the answers at once.
    worker.freeze()
    for (const call of calls) call.answer(call.name === "sound" ? {} : { throws: call.name })
    worker.thaw()
    await site.idle()

    const ledger = await site.read(site.reader.ledger(started.map(({ run }) => run)))
    const rows = (outcome) => ledger.filter(({ entry }) => entry.stage === "left" && entry.outcome === outcome)
    const [failed, succeeded] = [rows("exhausted"), rows("succeeded")]
    expect([failed.length, succeeded.length, site.calls.all("onFailure").length]).toEqual([4, 4, 4])
    for (const { message, reason } of failed.map(({ entry }) => entry)) {
      expect([reason, message.isWellFormed(), message.includes("\0")]).toEqual(["defect", true, false])
      expect(message.length).toBeLessThanOrEqual(2000)
    }
    expect(failed.filter(({ entry }) => entry.message.includes("before")).length).toBeGreaterThanOrEqual(3)
    expect(
      failed.some(({ at }) => succeeded.some((row) => row.at === at)),
      "some shared a commit"
    ).toBe(true)
    expect(worker.log()).toBe("")
  })

  scenario("commits, heartbeats, cancels, rescues and two pruners of the same runs never deadlock", async (scope) => {
    const site = await open(scope)
    const errand = errandOf()
    const settings = { errands: true, lease: 1000, pollInterval: 50 }
    const workers = await Promise.all(["a", "b", "c"].map((name) => site.puppet(name, settings)))
    for (const stage of ["left", "right"]) site.calls.on({ stage }, (call) => setTimeout(call.answer, 30))
    const counts = { started: 0, cancelled: 0, pruned: 0 }
    let over = false
    scope.defer(() => (over = true))
    const repeat = async (step) => {
      while (!over) await step().then(() => sleep(5))
    }

    const startAndCancel = async () => {
      const batch = range(20).map(() => site.engine.start(errand, `${counts.started++}`))
      const ids = (await run(Effect.all(batch, { concurrency: "unbounded" }))).map(({ run }) => run)
      await sleep(counts.started % 140)
      const cancel = (id) =>
        site.engine.cancel(id).pipe(
          Effect.map(() => counts.cancelled++),
          Effect.catchTags({ NotAllowed: () => Effect.void, NotFound: () => Effect.void })
        )
      await run(Effect.forEach(ids.slice(8).reverse(), cancel, { concurrency: "unbounded" }))
    }
    const pruners = [await pruner(scope, site), await pruner(scope, site)]
    const prunings = pruners.map((prune) => () => prune().then((pruned) => (counts.pruned += pruned)))
    const running = Promise.all([startAndCancel, ...prunings].map(repeat))
    running.catch(() => {})
    // Each worker in turn sleeps until its lease has been closed, and wakes with results to commit.
    for (const [index, worker] of workers.entries()) {
      await until(() => site.calls.all({ worker: "abc"[index], answered: false })[0])
      worker.freeze()
      await sleep(2000)
      worker.thaw()
      await until(() => worker.log().includes("starting afresh"))
    }
    over = true
    await running

    await until(
      async () => (await prunings[0]()) >= counts.started && (await site.read(site.reader.runs({}))).length === 0
    )
    expect(counts.cancelled).toBeGreaterThan(0)
    expect(site.database.deadlocks()).toBe(0)
  })

  for (const isolation of ["read committed", "repeatable read"]) {
    scenario(`50 transactions submit one key and the first rolls back, under ${isolation}`, async (scope) => {
      const site = await open(scope)
      const client = PgClient.make({ url: Redacted.make(site.database.url), maxConnections: 50 })
      const sql = await acquire(scope, Effect.provide(client, Reactivity.layer))
      const content = Buffer.from("order")
      const transaction = (then) =>
        sql
          .unsafe(`set transaction isolation level ${isolation}`)
          .pipe(
            Effect.zipRight(site.docflow.submit({ key: "order", filename: "order", content })),
            Effect.tap(then),
            sql.withTransaction,
            Effect.either,
            run
          )
      const [holding, regret] = [Effect.unsafeMakeLatch(), Effect.unsafeMakeLatch()]
      const first = transaction(Effect.all([holding.open, regret.await, Effect.fail("regret")]))
      await run(holding.await)
      const rivals = Promise.all(range(49).map(() => transaction(Effect.void)))
      await until(
        () => site.database.sessions("wait_event_type = 'Lock'"),
        ({ length }) => length === 49
      )
      regret.unsafeOpen()

      expect(await first).toEqual(Either.left("regret"))
      const results = await rivals
      const committed = results.filter(Either.isRight).map(({ right }) => right)
      const { document: id } = await site.status("order")
      expect(committed.filter(({ created }) => created)).toHaveLength(1)
      expect(new Set(committed.map(({ document }) => document.document))).toEqual(new Set([id]))
      if (isolation === "read committed") expect(committed).toHaveLength(49)
      for (const { left } of results.filter(Either.isLeft)) expect(left).toMatchObject({ reason: "busy" })

      site.accepted.set("order", { id, digest: digestOf(content), ends: "completed" })
      await site.puppet("a")
      await expectSound(site)
    })
  }

  scenario("a key still gives its document, unannounced, after completion and after pruning", async (scope) => {
    const site = await open(scope)
    await Promise.all([site.puppet("a"), site.puppet("b", { errands: true })])
    const { document } = await site.submit("upload")
    const keyed = await run(site.engine.start(errandOf(), "keyed", { key: "k" }))
    await run(site.engine.start(errandOf(), "plain"))
    await site.idle()
    const file = join(site.folder, "upload")
    writeFileSync(file, "upload")
    const resubmit = async () =>
      JSON.parse((await site.cli(["submit", file, "--key", "upload", "--json"]).ended).stdout)

    expect(await resubmit()).toMatchObject({ document, state: "completed" })
    expect(await (await pruner(scope, site))()).toBe(1)
    expect(await resubmit()).toMatchObject({ document, state: "completed" })
    expect(await run(site.engine.start(errandOf(), "keyed", { key: "k" }))).toEqual({ ...keyed, created: false })
    expect((await expectSound(site)).received).toHaveLength(1)
  })
})
