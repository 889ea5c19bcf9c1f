import { rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { fileURLToPath } from "node:url"
import { Redacted } from "effect"
import { describe, expect } from "vitest"
import { audit } from "../support/audit.mjs"
import { connect } from "../support/database.mjs"
import { launch } from "../support/processes.mjs"
import { run } from "../support/site.mjs"
import { canBreakPostgres, expectSound, open, scenario } from "../support/suite.js"

const SOAK = fileURLToPath(new URL("../soak.mjs", import.meta.url))

const deadlock = async (url) => {
  const clients = [await connect(url), await connect(url)]
  const lock = (shift) => clients.map((client, index) => client.query(`select pg_advisory_xact_lock(${index ^ shift})`))
  await Promise.all(clients.map((client) => client.query("begin")))
  await Promise.all(lock(0))
  await Promise.allSettled(lock(1))
  await Promise.all(clients.map((client) => client.end()))
}

describe.skipIf(!canBreakPostgres).concurrent("the soak", () => {
  scenario("passes at a small size", async (scope) => {
    const soak = launch(scope, process.execPath, [SOAK, "--documents=150", "--kills=5", "--crashes=1"])
    scope.defer(soak.stop)
    const { code, stderr, stdout } = await soak.ended
    expect(code, stdout + stderr).toBe(0)
    expect(JSON.parse(stdout)).toMatchObject({
      faults: { workerKills: 5, databaseCrashes: 1 },
      documents: { completed: 147, rejected: 3 },
      notifications: { keys: 147 }
    })
  })

  scenario("notices each kind of damage, done to a real installation", async (scope) => {
    const site = await open(scope)
    const { accepted, calls, database, folder, options, status } = site
    const post = (key, body) =>
      fetch(Redacted.value(options.webhook.url), { method: "POST", headers: { "idempotency-key": key }, body })
    const sent = (name) => calls.all({ stage: "notify", name })[0]
    const previewOf = async (name) => (await status(name)).artifacts[0].path
    const sql = async (name, text) => database.query(`${text} run = '${(await status(name)).run}'`)
    const ledgerRow = "docflow.ledger, json_array_elements(entries) entry where entry->>'stage' = 'preview' and"
    const damage = {
      "no-record": [["lost"], (name) => sql(name, "delete from docflow.records where")],
      "no-input": [
        ["lost"],
        async (name) => {
          const [{ run: stored }] = await run(site.reader.runs({ ids: [(await status(name)).run] }))
          rmSync(join(options.blobs, stored.input.blob))
        }
      ],
      "other-end": [["state"], (name) => (accepted.get(name).ends = "rejected")],
      "never-accepted": [["invented"], (name) => accepted.delete(name)],
      "no-result": [["result"], (name) => sql(name, "delete from docflow.results where stage = 'validate' and")],
      "two-successes": [
        ["ledger", "result"],
        (name) =>
          sql(
            name,
            `insert into docflow.ledger (commit, at, step, run, entries) select commit, at, 999, run, json_build_array(entry) from ${ledgerRow}`
          )
      ],
      "two-artifacts": [
        ["artifact"],
        async (name) => writeFileSync(join(dirname(await previewOf(name)), "2.png"), "a")
      ],
      "torn-artifact": [["artifact"], async (name) => writeFileSync(await previewOf(name), "")],
      "two-keys": [["notification"], (name) => post("another", sent(name).body)],
      "two-bodies": [["notification"], (name) => post(sent(name).key, `${sent(name).body} `)],
      "never-sent": [["notification"], (name) => (sent(name).type = "forgotten")],
      intact: [[], () => {}]
    }
    await site.puppet("a")
    for (const name of Object.keys(damage)) await site.submit(name)
    await expectSound(site)

    for (const [name, [, harm]] of Object.entries(damage)) await harm(name)
    await site.submit("unworked")
    await deadlock(database.url)
    writeFileSync(join(options.blobs, ".tmp", "half"), "")
    writeFileSync(join(folder, "scratch", "half"), "")
    launch(scope, process.execPath, ["-e", "setInterval(() => {}, 1000)", join(folder, "stray")])

    const { violations } = await audit(site)
    const kindsOf = (name) => violations.filter(({ detail }) => detail.startsWith(`${name} `)).map(({ kind }) => kind)
    for (const [name, [kinds]] of Object.entries(damage)) expect(kindsOf(name), name).toEqual(kinds)
    expect(kindsOf("unworked")).toEqual(["state", "job"])
    expect(violations.slice(-4).map(({ kind }) => kind)).toEqual(["deadlock", "process", "scratch", "temporary"])
  })
})
