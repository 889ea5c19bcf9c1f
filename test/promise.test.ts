import { once } from "node:events"
import { createReadStream, readFileSync } from "node:fs"
import { IncomingMessage } from "node:http"
import { Socket } from "node:net"
import { PassThrough, Readable } from "node:stream"
import { buffer, text } from "node:stream/consumers"
import { Busboy } from "@fastify/busboy"
import {
  Cancel,
  type Client,
  Discard,
  defineJob,
  defineSchedule,
  defineStages,
  defineWorkflow,
  InvalidInput,
  KeyConflict,
  NotAllowed,
  NotCompleted,
  NotFound,
  open,
  Retry,
  SettingError,
  Snooze,
  slotOf,
  TooLarge,
  WebhookConfigError
} from "docflow/promise"
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest"
import { writeFixture } from "../fixtures/index.mjs"
import { makeSite, type Site } from "./support/cli.js"
import { makeReceiver } from "./support/receiver.js"

let site: Site
let path: string
let pdf: { filename: string; content: Buffer }
let schemas = 0
beforeAll(async () => {
  site = await makeSite()
  path = await writeFixture(site.folder, "valid.pdf")
  pdf = { filename: "valid.pdf", content: readFileSync(path) }
})
afterAll(() => site.remove())

/** A new installation in the shared embedded database. */
const install = async (options = {}): Promise<Client> => {
  const databaseSchema = `test_${++schemas}`
  const docflow = await open({
    home: site.path(".docflow"),
    databaseSchema,
    blobs: site.path(databaseSchema),
    ...options
  })
  onTestFinished(docflow.close)
  return docflow
}
const failure = (promise: Promise<unknown>) =>
  promise.then(
    () => expect.unreachable("It succeeded"),
    (error) => error
  )
const soon = (check: () => unknown) => vi.waitFor(check, { timeout: 20_000, interval: 10 })
const outcomes = async (docflow: Client, id: string) =>
  (await docflow.jobs.history(id)).filter(({ event }) => event === "attempt").map((e) => e.reason ?? e.outcome)

describe("documents", () => {
  it("are taken as any kind of content", async () => {
    const docflow = await install()
    const { content, filename } = pdf
    const kinds = [
      content,
      new Uint8Array(content).buffer,
      new Blob([content]),
      new Blob([content]).stream(),
      createReadStream(path, { highWaterMark: 100 }),
      (async function* () {
        yield* [content.subarray(0, 9), content.subarray(9)]
      })()
    ]
    for (const content of kinds) {
      const { document } = await docflow.submit({ filename, content })
      expect(await buffer(await docflow.download(document.document, "input"))).toEqual(pdf.content)
    }
  })

  it("are refused with the real errors, and the stream is closed", async () => {
    const docflow = await install({ maxInputBytes: 10 })
    const submit = (content, more = {}) => failure(docflow.submit({ filename: "a", content, ...more }))
    await docflow.submit({ filename: "a", content: Buffer.from("a"), key: "k" })
    const conflict = await submit(Buffer.from("b"), { key: "k" })
    expect(conflict).toBeInstanceOf(KeyConflict)
    expect([conflict._tag, conflict.document]).toEqual(["KeyConflict", "doc_1"])
    expect(await submit(new Blob([pdf.content]))).toBeInstanceOf(TooLarge)
    for (const content of [path, undefined, { size: 1 }, Readable.from(["text"])]) {
      expect(await submit(content)).toBeInstanceOf(InvalidInput)
    }
    expect(await submit(Buffer.from("a"), { filename: undefined })).toBeInstanceOf(InvalidInput)
    expect((await submit(createReadStream(site.path("missing.pdf")))).code).toBe("ENOENT")
    const unread = createReadStream(path)
    expect([(await submit(unread, { key: "" }))._tag, unread.destroyed]).toEqual(["InvalidInput", true])
    expect(await failure(docflow.download("k", "preview"))).toBeInstanceOf(NotFound)
    expect(await failure(open())).toBeInstanceOf(SettingError)
    expect(await failure(install({ webhook: { url: undefined } }))).toBeInstanceOf(WebhookConfigError)
  })

  it("are not made of a file that a form's parser has cut off", async () => {
    const docflow = await install()
    const headers = { "content-type": "multipart/form-data; boundary=b" }
    const form = new Busboy({ headers, limits: { fileSize: 5 } })
    const file = once(form, "file")
    form.end('--b\r\nContent-Disposition: form-data; name="f"; filename="a"\r\n\r\nsix or more\r\n--b--\r\n')
    expect(await failure(docflow.submit({ filename: "a", content: (await file)[1] }))).toBeInstanceOf(TooLarge)
    expect((await docflow.list()).documents).toEqual([])
  })

  it("let a form be read to its end when they refuse its file", async () => {
    const docflow = await install({ maxInputBytes: 10 })
    const form = new Busboy({ headers: { "content-type": "multipart/form-data; boundary=b" } })
    const [file, finished] = [once(form, "file"), once(form, "finish")]
    form.write(`--b\r\nContent-Disposition: form-data; name="f"; filename="a"\r\n\r\n${"a".repeat(99)}`)
    expect(await failure(docflow.submit({ filename: "a", content: (await file)[1] }))).toBeInstanceOf(TooLarge)
    form.end(`${"a".repeat(1e6)}\r\n--b--\r\n`)
    await finished
  })

  it("are not made of a stream that has been read, or of a request that declares too much", async () => {
    const docflow = await install({ maxInputBytes: 10 })
    const submit = (content) => docflow.submit({ filename: "a", content })
    for (const content of [Readable.from([Buffer.from("a")]), new Blob(["a"]).stream()]) {
      await submit(content)
      expect(await failure(submit(content))).toMatchObject({ message: expect.stringContaining("read already") })
    }
    const request = Object.assign(new IncomingMessage(new Socket()), { headers: { "content-length": "11" } })
    request.push(null)
    expect(await failure(submit(request))).toBeInstanceOf(TooLarge)
  })

  it("pass async stages, within a tenant", async () => {
    let made = 0
    const stages = defineStages()
      .stage("scan", {
        before: "validate",
        run: async ({ read }) => {
          if ((await text(read())).includes("virus")) throw new Discard({ fault: "input", reason: "infected" })
          return { clean: true }
        }
      })
      .stage("copy", {
        after: ["scan", "preview"],
        retry: { delay: 0 },
        run: async ({ attempt, localFile, note, publish, results }) => {
          note({ clean: results.scan.clean })
          await publish("copy.png", async () => {
            made++
            return readFileSync(await localFile("preview"))
          })
          if (attempt === 1) throw new Retry({ reason: "hiccup" })
        }
      })
    const docflow = await install({ stages })
    const [mine, theirs] = [docflow.forTenant("a"), docflow.forTenant("b")]
    await mine.submit({ filename: "a.pdf", content: Buffer.from("a virus"), key: "k" })
    docflow.work()
    expect(await mine.wait("k")).toMatchObject({ state: "rejected", reason: "infected" })
    expect(await failure(mine.download("k", "input"))).toBeInstanceOf(NotAllowed)
    await mine.replace("k", pdf)
    const { outputs, state } = await mine.wait("k")
    expect([state, outputs, made]).toEqual(["completed", { scan: { clean: true } }, 1])
    expect(await buffer(await mine.download("k", "copy"))).toEqual(await buffer(await mine.download("k", "preview")))
    expect((await mine.attempts("k", { stage: "copy" }))[1].notes).toMatchObject({ clean: true, artifactReused: true })

    const events = (client) => Readable.from(client.eventLog()).toArray()
    expect([(await events(mine)).map(({ type }) => type), await events(theirs)]).toEqual([["document.completed"], []])
    expect(await failure(theirs.status("doc_1"))).toBeInstanceOf(NotFound)
    expect(await failure(events(docflow.forTenant(undefined)))).toBeInstanceOf(InvalidInput)
  })

  it("have their ends followed until a signal, or until the client closes", async () => {
    const docflow = await install()
    const controller = new AbortController()
    const [aborted, closed] = [controller, {}].map(({ signal }) =>
      docflow.events({ follow: true, signal })[Symbol.asyncIterator]()
    )
    await docflow.cancel((await docflow.submit({ ...pdf, ref: "r" })).document.document)
    const event = { position: await docflow.lastEvent(), type: "document.cancelled", data: { ref: "r" } }
    for (const events of [aborted, closed]) expect((await events.next()).value).toMatchObject(event)
    controller.abort()
    expect(await failure(aborted.next())).toBe(controller.signal.reason)
    await docflow.close()
    expect(await failure(closed.next())).toBeInstanceOf(NotAllowed)
  })

  it("are announced to a webhook given as text, with the rest from the environment", async () => {
    const receiver = await site.keep(makeReceiver())
    vi.stubEnv("DOCFLOW_WEBHOOK_EVENTS", "cancelled")
    vi.stubEnv("DOCFLOW_WEBHOOK_SECRET", "whsec_c2VjcmV0")
    onTestFinished(() => void vi.unstubAllEnvs())
    const docflow = await install({ env: true, events: undefined, webhook: { url: receiver.url } })
    await docflow.submit(pdf)
    await docflow.cancel("doc_1")
    docflow.work()
    await docflow.idle()
    expect(receiver.requests.map(({ body }) => JSON.parse(body).type)).toEqual(["document.cancelled"])
    expect(receiver.requests[0].headers["webhook-signature"]).toMatch(/^v1,/)
  })
})

describe("jobs", () => {
  it("end as their handlers say", async () => {
    const docflow = await install()
    const throws = {
      retry: new Retry({ reason: "again" }),
      snooze: new Snooze({ reason: "later", delay: 1 }),
      bug: new TypeError("a bug"),
      discard: new Discard({ fault: "environment", reason: "broken" }),
      cancel: new Cancel({ reason: "unwanted" })
    }
    const job = defineJob("job", {
      retry: { delay: 0 },
      run: (how: keyof typeof throws, { attempt }) => {
        if (attempt === 1) throw throws[how]
        return { how }
      }
    })
    const started = await docflow.jobs.startMany(
      job,
      Object.keys(throws).map((input) => ({ input }))
    )
    docflow.work({ workflows: [job] })
    const ends = await Promise.all(started.map(({ run }) => docflow.jobs.result(job, run).catch((error) => error)))
    expect(ends).toMatchObject([
      { how: "retry" },
      { how: "snooze" },
      { how: "bug" },
      { state: "failed" },
      { state: "cancelled" }
    ])
    expect(ends[3]).toBeInstanceOf(NotCompleted)
    const firsts = await Promise.all(started.map(async ({ run }) => (await outcomes(docflow, run))[0]))
    expect(firsts).toEqual(["again", "later", "defect", "broken", "unwanted"])
    await docflow.jobs.retry(started[3].run)
    expect(await docflow.jobs.result(job, started[3].run)).toEqual({ how: "discard" })
    expect(await failure(docflow.forTenant("a").jobs.show(started[0].run))).toBeInstanceOf(NotFound)
  })

  it("are not retried until the aborted attempt's promise has settled", async () => {
    const docflow = await install()
    const [aborted, release] = [Promise.withResolvers(), Promise.withResolvers()]
    const log: Array<string> = []
    const slow = defineJob("slow", {
      retry: { deadline: 20, delay: 0 },
      run: async (_: null, { attempt, signal }) => {
        log.push(`begin ${attempt}`)
        if (attempt > 1) return
        signal.addEventListener("abort", aborted.resolve)
        await release.promise
        log.push("end 1")
      }
    })
    const other = defineJob("other", { run: () => 1 })
    const { run } = await docflow.jobs.start(slow, null)
    docflow.work({ workflows: [slow, other] })
    await aborted.promise
    // The worker goes through whole commits meanwhile, in which it would have claimed the retry.
    for (const _ of [1, 2]) await docflow.jobs.result(other, (await docflow.jobs.start(other, null)).run)
    expect([(await docflow.jobs.show(run)).state, await outcomes(docflow, run)]).toEqual(["running", []])
    release.resolve()
    await docflow.jobs.result(slow, run)
    expect([log.slice(0, 3), (await outcomes(docflow, run))[0]]).toEqual([
      ["begin 1", "end 1", "begin 2"],
      "deadline_exceeded"
    ])
  })

  it("are aborted by a cancel and by a stop, which hands them back", async () => {
    const docflow = await install()
    const signals: Record<string, AbortSignal> = {}
    const job = defineJob("waits", {
      run: (name: string, { signal }) => {
        signals[name] = signal
        return new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)))
      }
    })
    const [a, b] = await docflow.jobs.startMany(job, [{ input: "a" }, { input: "b" }])
    const worker = docflow.work({ workflows: [job], grace: 0 })
    await soon(() => expect(Object.keys(signals)).toHaveLength(2))
    await docflow.jobs.cancel(a.run)
    await soon(() => expect([signals.a.aborted, signals.b.aborted]).toEqual([true, false]))
    await worker.stop()
    expect([signals.b.aborted, await outcomes(docflow, b.run)]).toEqual([true, ["worker_shutdown"]])
  })

  it("are checked by a Standard Schema, at the start and before the handler", async () => {
    const docflow = await install()
    const validate = async (value) =>
      typeof value?.at === "string" && value.at !== "secret"
        ? { value: { at: new Date(value.at) } }
        : { issues: [{ message: `got ${value?.at}`, path: [{ key: "at" }] }] }
    const job = defineJob("dated", { args: { "~standard": { validate } }, run: ({ at }) => at.getTime() })
    const refusal = await failure(docflow.jobs.startMany(job, [{ input: { at: "1970" } }, { input: { at: 5 } }]))
    expect(refusal.message).toBe("At index 1: The input of dated does not fit its schema at at: got 5")
    expect([(await failure(docflow.jobs.start(job, {})))._tag, (await docflow.jobs.list()).jobs]).toEqual([
      "InvalidInput",
      []
    ])

    const good = await docflow.jobs.start(job, { at: new Date(7) })
    const unchecked = await docflow.jobs.start(defineJob("dated", { run: () => {} }), { at: "secret" })
    docflow.work({ workflows: [job] })
    expect(await docflow.jobs.result(job, good.run)).toBe(7)
    const { message, reason } = await failure(docflow.jobs.result(job, unchecked.run))
    expect([reason, message.includes("secret")]).toEqual(["undecodable_input", false])
  })

  it("join in workflows, with hooks and events", async () => {
    const docflow = await install()
    const [failed, stopped] = [Promise.withResolvers(), Promise.withResolvers()]
    const sum = defineWorkflow<{ upTo: number }>("sum", {
      onFailure: { run: failed.resolve },
      onStop: defineJob("sum-stopped", { run: stopped.resolve })
    })
      .stage("list", {
        run: async ({ input }) => {
          if (input.upTo < 0) throw new Discard({ fault: "environment", reason: "negative" })
          return Array.from({ length: input.upTo }, (_, index) => index + 1)
        }
      })
      .fanOut("square", { after: ["list"], items: ({ results }) => results.list, run: async ({ item }) => item ** 2 })
      .stage("total", { after: ["square"], run: ({ results }) => results.square.reduce((a, b) => a + b) })
    docflow.work({ workflows: [sum] })
    const [good, bad] = await docflow.jobs.startMany(sum, [{ input: { upTo: 3 } }, { input: { upTo: -1 } }])
    expect(await docflow.jobs.result(sum, good.run)).toEqual({ list: [1, 2, 3], square: [1, 4, 9], total: 14 })
    expect(await failed.promise).toMatchObject({ run: bad.run, reason: "negative", input: { upTo: -1 } })
    expect(await stopped.promise).toEqual({ run: bad.run, state: "failed", reason: "negative" })

    const ends = await Readable.from(docflow.jobs.events({ workflows: ["sum"] })).toArray()
    expect(Object.fromEntries(ends.map(({ entry, run }) => [run, entry.event]))).toEqual({
      [good.run]: "completed",
      [bad.run]: "failed"
    })
    const later = docflow.jobs.events({ after: await docflow.jobs.lastEvent(), follow: true })
    const { run } = await docflow.jobs.start(sum, { upTo: 1 })
    expect(await Readable.from(later).take(1).toArray()).toMatchObject([{ run, workflow: "sum" }])
  })

  it("run on a schedule, and wait in a paused queue", async () => {
    const docflow = await install({ knownQueues: ["reports"] })
    const job = defineJob("report", { queue: "reports", run: (_: null, context) => slotOf(context) instanceof Date })
    await docflow.queues.pause("reports")
    docflow.work({
      maintenance: false,
      workflows: [job],
      cron: [defineSchedule(job, { expression: "@yearly", args: null })]
    })
    await soon(async () => expect(await docflow.cron.list()).toMatchObject([{ name: "report" }]))
    const { run } = await docflow.cron.run("report")
    expect(await docflow.queues.list()).toContainEqual(
      expect.objectContaining({ queue: "reports", paused: true, due: 1 })
    )
    await docflow.queues.resume("reports")
    expect(await docflow.jobs.result(job, run)).toBe(true)
  })
})

describe("a client", () => {
  it("refuses a misspelt option, and a path in place of a submission", async () => {
    expect(await failure(install({ webhookUrl: "http://127.0.0.1" }))).toMatchObject({
      _tag: "InvalidInput",
      message: expect.stringContaining('no option "webhookUrl"')
    })
    expect(await failure((await install()).submit("contract.pdf"))).toBeInstanceOf(InvalidInput)
  })

  it("refuses a misspelt option of any call, which would otherwise widen it", async () => {
    const docflow = await install()
    const job = defineJob("job", { run: () => {} })
    const stream = createReadStream(path)
    const calls = {
      tenantId: () => docflow.tokens.create({ name: "acme", roles: ["read"], tenantId: "acme" }),
      Tenant: () => docflow.list({ Tenant: "acme" }),
      tenant: () => docflow.events({ tenant: "acme" })[Symbol.asyncIterator]().next(),
      Key: () => docflow.forTenant("acme").submit({ filename: "a.pdf", content: stream, Key: "a" }),
      dry_run: () => docflow.deadLetters.remove({ all: true, dry_run: true }),
      "keep.document": () => docflow.cleanup({ apply: true, keep: { document: "forever" } }),
      idempotencyKey: () => docflow.jobs.start(job, {}, { idempotencyKey: "a" }),
      args: () => docflow.jobs.startMany(job, [{ args: {} }]),
      jobs: async () => docflow.work({ jobs: [job] }),
      "retry.attempts": async () => defineJob("job", { run: () => {}, retry: { attempts: 1 } }),
      dependsOn: async () => defineWorkflow("flow").stage("b", { run: () => {}, dependsOn: ["a"] }),
      befor: async () => defineStages().stage("scan", { run: () => {}, befor: "validate" }),
      timezone: async () => defineSchedule(job, { expression: "@daily", args: {}, timezone: "Asia/Tokyo" }),
      digest: () => docflow.uploads.write("upload", { content: Buffer.from("a"), digest: "sha256:00" }),
      "retry.previews": () => install({ retry: { previews: { maxAttempts: 1 } } }),
      "retry.preview.attempts": () => install({ retry: { preview: { attempts: 1 } } }),
      "tools.previews": () => install({ tools: { transform: "v1", previews: () => undefined } }),
      "webhook.secrets": () => install({ webhook: { url: "http://127.0.0.1:1", secrets: "whsec_AAAA" } })
    }
    for (const [name, call] of Object.entries(calls)) {
      const error = await failure(call())
      expect(error, name).toBeInstanceOf(InvalidInput)
      expect(error.message).toContain(`There is no option "${name}". Use: `)
    }
    expect(stream.destroyed).toBe(true)
    await expect(docflow.deadLetters.retry({ ids: "12" })).rejects.toThrow("The option ids must be a list.")
    await expect(docflow.deadLetters.remove({ all: "false" })).rejects.toThrow("The option all must be true or false.")
    await expect(docflow.cleanup({ apply: "false" })).rejects.toThrow("The option apply must be true or false.")
    await expect(docflow.reprocess("doc_1")).rejects.toThrow("The options must be an object.")
    expect(() => defineJob("job", { run: () => {}, retry: 1 })).toThrow("The option retry must be an object.")
  })

  it("names the cause of a wrong log level, webhook timeout or outcome", async () => {
    await expect(install({ logLevel: "warning" })).rejects.toThrow("logLevel must be debug, info, warn, error or none")
    for (const timeout of ["5s", 0, Number.NaN]) {
      const error = await failure(install({ webhook: { url: "http://127.0.0.1:1", timeout } }))
      expect(error).toMatchObject({ _tag: "WebhookConfigError", setting: "timeout" })
    }
    const docflow = await install()
    const job = defineJob("job", { run: () => Promise.reject(new Retry("busy")), retry: { maxAttempts: 1 } })
    docflow.work({ workflows: [job] })
    const { run } = await docflow.jobs.start(job, {})
    await expect(docflow.jobs.result(job, run)).rejects.toThrow("An outcome needs a reason")
  })

  it("takes no promise for a value, and takes a number for an actor", async () => {
    const docflow = await install()
    const job = defineJob("job", { run: () => [1].map(async (n) => n), retry: { maxAttempts: 1 } })
    await expect(docflow.jobs.start(job, { user: Promise.resolve(1) })).rejects.toThrow(
      "a promise that was not awaited"
    )
    docflow.work({ workflows: [job], name: process.pid })
    const { run } = await docflow.jobs.start(job, { user: {} })
    await expect(docflow.jobs.result(job, run)).rejects.toThrow("a promise that was not awaited")
    await expect(docflow.deadLetters.remove({ where: async () => false })).rejects.toThrow("cannot be async")
    expect(await docflow.deadLetters.remove({ where: () => true, actor: 42 })).toMatchObject({ done: 1 })
    expect((await docflow.actions()).actions).toMatchObject([{ actor: "42" }])
  })

  it("gives its metrics", async () => {
    const docflow = await install()
    await docflow.jobs.start(defineJob("waiting", { queue: "unserved", run: () => {} }), null)
    expect(await docflow.metrics()).toMatch(/^docflow_\w+\{.*queue="unserved".*\} 1$/m)
  })

  it("tells why a worker cannot start, and ends a wait at its signal", async () => {
    const docflow = await install()
    expect(await failure(docflow.work({ queues: { nothing: 1 } }).done)).toBeInstanceOf(InvalidInput)
    await docflow.submit(pdf)
    expect((await failure(docflow.wait("doc_1", { signal: AbortSignal.timeout(10) }))).name).toBe("TimeoutError")
  })

  it("lets handlers finish when it closes, and then rejects waits, stalled uploads and later calls", async () => {
    const docflow = await install()
    const [begun, closing] = [Promise.withResolvers(), Promise.withResolvers()]
    let seen: unknown
    const job = defineJob("last", {
      run: async () => {
        begun.resolve()
        await closing.promise
        seen = (await docflow.status("doc_1")).state
      }
    })
    await docflow.submit(pdf)
    await docflow.jobs.start(job, null)
    const stalled = new PassThrough()
    stalled.write("the start")
    const pending = [docflow.wait("doc_1"), docflow.submit({ filename: "a", content: stalled })].map(failure)
    docflow.work({ workflows: [job], queues: { default: 1 } })
    await begun.promise
    const closed = docflow.close()
    setImmediate(closing.resolve)
    await closed
    expect(seen).toBe("queued")
    for (const error of [...pending, failure(docflow.list())]) expect(await error).toBeInstanceOf(NotAllowed)
  })
})

describe("dead letters", () => {
  it("call an async hook, and are explained, exported and redriven", async () => {
    let down = true
    const added: Array<string> = []
    const stages = defineStages().stage("scan", {
      before: "validate",
      run: () => {
        if (down) throw new Discard({ fault: "environment", reason: "no_scanner" })
      }
    })
    const docflow = await install({ stages, onDeadLetter: async ({ reason }) => added.push(reason) })
    const { document } = (await docflow.submit(pdf)).document
    docflow.work()
    await docflow.idle()
    expect(added).toEqual(["no_scanner"])
    expect((await docflow.why(document)).blockers[0]).toMatchObject({ kind: "failed", stage: "scan" })
    expect(await Readable.from(docflow.deadLetters.export()).toArray()).toMatchObject([{ class: "discarded" }])
    down = false
    expect(await docflow.deadLetters.retry({ where: ({ stage }) => stage === "scan" })).toMatchObject({ done: 1 })
    expect(await docflow.wait(document)).toMatchObject({ state: "completed" })
  })
})
