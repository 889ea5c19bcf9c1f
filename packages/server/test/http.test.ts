import { FetchHttpClient, HttpApiClient, HttpClient, HttpClientRequest } from "@effect/platform"
import { describe, expect } from "@effect/vitest"
import { Api, Problem, Server } from "docflow/server"
import { Faults } from "docflow/testing"
import { Effect, Exit, Fiber, Redacted, Scope, Stream, TestClock, Tracer } from "effect"
import { eventually, until } from "../../../test/support/time.js"
import { ADMIN, bytes, clientOf, test } from "./support.js"

const SUBMIT = "POST /api/documents?filename=a.pdf"
const inputs = (blobs) => blobs.keys().filter((key) => key.startsWith("input/"))

/** Waits until the server is waiting for a sender, and would give it up at this time. */
const patientUntil = (seconds: number) => until(TestClock.sleeps(), (times) => [...times].includes(seconds * 1000))

const form = (...parts) => {
  const body = new FormData()
  for (const [name, value, filename] of parts) {
    if (filename === undefined) body.append(name, value)
    else body.append(name, new Blob([value]), filename)
  }
  return { body }
}

const head = (route: string, ...lines: Array<string>) =>
  [`${route} HTTP/1.1`, "host: localhost", `authorization: Bearer ${ADMIN}`, ...lines, "", ""].join("\r\n")

describe("submitting", () => {
  test("a key gives one document, and refuses other bytes", function* ({ ask, docflow }) {
    const headers = { "idempotency-key": Buffer.from("clé/1").toString("latin1") }
    const first = yield* ask(`${SUBMIT}&ref=r`, { body: "lease", headers })
    expect(first).toMatchObject({ status: 201, json: { document: "doc_1", key: "clé/1", ref: "r", state: "queued" } })
    expect(yield* ask(SUBMIT, { body: "lease", headers })).toMatchObject({ status: 200, json: { document: "doc_1" } })
    expect((yield* ask(SUBMIT, { body: "deed", headers })).json).toMatchObject({
      code: "key_conflict",
      document: "doc_1"
    })
    expect((yield* ask(`${SUBMIT}&key=other`, { body: "lease", headers })).status).toBe(400)
    expect((yield* ask(`GET /api/documents/${encodeURIComponent("clé/1")}`)).json).toEqual(
      yield* docflow.status("doc_1")
    )
  })

  test("the longest key finds its document", function* ({ add, ask }) {
    const key = "鍵".repeat(512)
    yield* add("lease", { key })
    expect((yield* ask(`GET /api/documents/${encodeURIComponent(key)}`)).json.document).toBe("doc_1")
  })

  test("a form gives its file's name and bytes, and its fields", function* ({ ask }) {
    const content = "0123456789".repeat(300_000)
    const sent = form(["key", "k"], ["file", content, "Übergabe 契約.pdf"], ["button", "Send"])
    const { json } = yield* ask("POST /api/documents", sent)
    expect(json).toMatchObject({ key: "k", filename: "Übergabe 契約.pdf", input: { bytes: content.length } })
    expect((yield* ask("GET /api/documents/k/artifacts/input")).text === content).toBe(true)
  })

  test("settings come from the URL or the form", function* ({ ask, drain }) {
    yield* ask(
      "POST /api/documents?previewFormat=webp",
      form(["previewSize", "64"], ["ref", ""], ["file", "a", "a.pdf"])
    )
    yield* drain()
    expect((yield* ask("GET /api/documents/doc_1/artifacts/preview")).headers).toMatchObject({
      "content-type": "image/webp",
      "content-disposition": expect.stringContaining("64px.webp")
    })
    const refused = yield* ask("POST /api/documents", form(["previewSize", "1"], ["file", "a", "a.pdf"]))
    expect(refused.json.detail).toMatch(/^previewSize: /)
  })

  test("nothing is kept of a bad form", function* ({ ask, blobs, docflow }) {
    const headers = { "content-type": "multipart/form-data; boundary=b" }
    const cut = '--b\r\ncontent-disposition: form-data; name="file"; filename="a.pdf"\r\n\r\nhalf a lea'
    const cases = [
      [form(["file", "a", "a.pdf"], ["key", "late"]), "must come before"],
      [form(["file", "a", "a.pdf"], ["file", "b", "b.pdf"]), "more than one file"],
      [form(["key", "k"]), "no file"],
      [form(["file", "", ""]), /no file|Name the file/],
      [form(["a", "x".repeat(2 ** 20)], ["b", "x".repeat(2 ** 20)], ["file", "a", "a.pdf"]), "over the limit"],
      [{ body: cut, headers }, "cut short"],
      [{ body: cut.slice(0, 30), headers }, "cut short"],
      [{ body: "--b\r\n\r\nno headers\r\n--b--\r\n", headers }, /cut short|no file/],
      [{ body: "--b\r\n bad header\r\n\r\nx\r\n--b--\r\n", headers }, /cut short|no file/],
      [{ body: "--b\r\n--b\r\n--b--\r\n", headers }, /cut short|no file/],
      [{ body: `${cut}\r\n--b\r\n`, headers }, "cut short"],
      [{ body: `${cut}\r\n--b`, headers }, "cut short"],
      [{ body: "", headers }, /cut short|no file/],
      [{ body: cut, headers: { "content-type": "multipart/form-data" } }, "malformed"]
    ]
    for (const [sent, detail] of cases) expect((yield* ask("POST /api/documents", sent)).json.detail).toMatch(detail)
    expect([inputs(blobs), (yield* docflow.list()).documents]).toEqual([[], []])
  })

  test(
    "an input past the limit is refused however it is sent",
    function* ({ ask, blobs }) {
      const large = "x".repeat(3_000_000)
      for (const sent of [{ body: large }, { body: new Blob([large]).stream() }, form(["file", large, "a.pdf"])]) {
        expect((yield* ask(SUBMIT, sent)).json).toMatchObject({ status: 413, code: "too_large" })
      }
      expect(inputs(blobs)).toEqual([])
    },
    { maxInputBytes: 1000 }
  )

  test("a sender that hangs up leaves no document", function* ({ ask, blobs, raw }) {
    const { socket } = yield* raw(`${head(SUBMIT, "transfer-encoding: chunked")}4\r\nhalf\r\n`)
    yield* patientUntil(30)
    socket.end()
    yield* eventually(() => socket.destroyed)
    expect([(yield* ask("GET /api/documents")).json.documents, inputs(blobs)]).toEqual([[], []])
  })

  test("a sender that trickles is given up", function* ({ raw }) {
    const { answer, socket } = yield* raw(head(SUBMIT, "content-length: 100000"))
    yield* Effect.all([patientUntil(30), TestClock.adjust("20 seconds")])
    socket.write("x".repeat(1000))
    yield* Effect.all([patientUntil(31), TestClock.adjust("11 seconds")])
    expect(yield* answer).toContain("HTTP/1.1 408")
  })

  test("a sender that keeps its pace may take any time", function* ({ raw }) {
    const { answer, socket } = yield* raw(head(SUBMIT, "content-length: 75000"))
    for (const deadline of [30, 50, 70]) {
      yield* Effect.all([patientUntil(deadline), TestClock.adjust("20 seconds")])
      socket.write("x".repeat(25_000))
    }
    expect(yield* answer).toContain("HTTP/1.1 201")
  })
})

describe("downloading", () => {
  const INPUT = "GET /api/documents/doc_1/artifacts/input"

  test("an input is inert, and its name stays text", function* ({ add, ask, drain }) {
    yield* add("<script>alert(1)</script>", { filename: '../"é";\r\nx: y\u202e.json' })
    yield* drain()
    const { headers, text } = yield* ask(INPUT)
    expect(text).toBe("<script>alert(1)</script>")
    expect(headers).toMatchObject({
      "content-type": "application/octet-stream",
      "x-content-type-options": "nosniff",
      "content-security-policy": expect.stringContaining("sandbox"),
      "content-disposition": `attachment; filename=".._______x_ y_.json"; filename*=UTF-8''.._%22%C3%A9%22%3B__x%3A%20y_.json`
    })
    expect((yield* ask("GET /api/documents/doc_1/artifacts/preview")).headers["content-type"]).toBe("image/png")
  })

  test("it honours ranges and validators", function* ({ add, ask }) {
    const etag = `"${(yield* add("0123456789")).input.digest}"`
    const cases = [
      [{}, 200, "0123456789"],
      [{ range: "bytes=2-4" }, 206, "234", "bytes 2-4/10"],
      [{ range: "bytes=7-" }, 206, "789", "bytes 7-9/10"],
      [{ range: "bytes=-2" }, 206, "89", "bytes 8-9/10"],
      [{ range: "bytes=8-99" }, 206, "89", "bytes 8-9/10"],
      [{ range: "bytes=10-" }, 416, expect.stringContaining("range_not_satisfiable"), "bytes */10"],
      [{ range: "bytes=4-2" }, 200, "0123456789"],
      [{ range: "bytes=0-1,4-5" }, 200, "0123456789"],
      [{ range: "bytes=2-4", "if-range": etag }, 206, "234", "bytes 2-4/10"],
      [{ range: "bytes=2-4", "if-range": '"older"' }, 200, "0123456789"],
      [{ "if-none-match": `"older", W/${etag}` }, 304, ""]
    ]
    for (const [headers, status, text, range] of cases) {
      const answer = yield* ask(INPUT, { headers })
      expect([answer.status, answer.text, answer.headers["content-range"]]).toEqual([status, text, range])
    }
  })

  test("a part of a large file is read alone, and damage to a whole one is refused", function* (given) {
    const { ask, blobs, docflow, logs } = given
    yield* docflow.submit({ filename: "a.pdf", content: new Uint8Array(9 * 2 ** 20) })
    const [key] = inputs(blobs)
    yield* Effect.zipRight(blobs.remove(key), blobs.put(key, Stream.make(bytes("damaged"))))
    expect((yield* ask(INPUT, { headers: { range: "bytes=0-2" } })).text).toBe("dam")
    for (const headers of [{}, { range: "bytes=0-" }]) {
      const { json } = yield* ask(INPUT, { headers })
      expect(json).toMatchObject({ status: 500, detail: expect.stringContaining("blob_damaged") })
      expect([json.detail.includes(key), logs.at(-1).includes(key)]).toEqual([false, true])
    }
  })
})

test("a download that fails midway is cut off", function* ({ blobs, docflow, logs, url }) {
  yield* docflow.submit({ filename: "a.pdf", content: new Uint8Array(9 * 2 ** 20) })
  yield* blobs.remove(inputs(blobs)[0])
  const headers = { authorization: `Bearer ${ADMIN}`, range: "bytes=0-9" }
  const reading = fetch(`${url}/api/documents/doc_1/artifacts/input`, { headers }).then((response) => response.text())
  yield* Effect.promise(() => expect(reading).rejects.toThrow())
  expect(logs).toEqual([expect.stringContaining("is missing")])
})

test("a request joins its caller's trace, in a span that holds nothing of its URL", function* () {
  const spans = []
  const tracer = yield* Effect.tracerWith((own) =>
    Effect.succeed(Tracer.make({ context: own.context, span: (...args) => spans[spans.push(own.span(...args)) - 1] }))
  )
  const app = Server.make({ adminToken: Redacted.make(ADMIN) })
  const { ask } = clientOf(yield* Effect.withTracer(Server.listen(app, { port: 0, grace: 0 }), tracer))
  const traceId = "ab".repeat(16)
  const headers = { traceparent: `00-${traceId}-${"cd".repeat(8)}-01` }
  yield* ask("POST /api/documents?filename=private.pdf", { body: "lease", headers })
  const [request, submit] = spans
  expect([request.name, submit.parent.value, request.parent.value.traceId]).toEqual([
    "http.server POST",
    request,
    traceId
  ])
  expect(JSON.stringify(spans.map(({ attributes }) => [...attributes]))).not.toContain("private")
})

describe("an upload session", () => {
  const opening = { json: { filename: "a.pdf", bytes: 5, key: "k", ttlMs: 60_000 } }

  test("takes its bytes at a signed URL, from any site and with no token", function* ({ ask }) {
    const { id, target } = (yield* ask("POST /api/uploads", opening)).json
    const sent = yield* ask(`PUT ${target.url}`, { token: null, body: "lease" })
    expect(sent).toMatchObject({ status: 204, headers: { "access-control-allow-origin": "*" } })
    expect(yield* ask(`POST /api/uploads/${id}/complete`)).toMatchObject({ status: 201, json: { key: "k" } })
    expect((yield* ask("GET /api/documents/k/artifacts/input")).text).toBe("lease")
  })

  test("refuses another's signature, and its own once it has expired", function* ({ ask }) {
    const [one, other] = (yield* Effect.replicateEffect(ask("POST /api/uploads", opening), 2)).map(({ json }) => json)
    const put = (url) => Effect.map(ask(`PUT ${url}`, { token: null, body: "lease" }), ({ json }) => json.detail)
    expect(yield* put(one.target.url.replace(one.id, other.id))).toContain("signature")
    yield* TestClock.adjust("61 seconds")
    expect(yield* put(one.target.url)).toContain("expired")
  })
})

describe("events", () => {
  test("are each document's end, from any cursor", function* ({ add, ask, docflow, drain }) {
    for (const text of ["lease", "corrupt", "huge"]) yield* Effect.zipRight(add(text, { ref: text }), drain())
    yield* docflow.replace((yield* add("old")).document, { filename: "b.pdf", content: bytes("new") })
    yield* docflow.cancel("doc_4")
    const first = (yield* ask("GET /api/events?limit=1")).json
    const rest = (yield* ask(`GET /api/events?after=${first.next}`)).json
    expect([...first.events, ...rest.events]).toMatchObject([
      { type: "document.completed", key: (yield* docflow.status("doc_1")).notification.key, data: { ref: "lease" } },
      { type: "document.rejected", data: { document: "doc_2", reason: "corrupt" } },
      { type: "document.failed", data: { document: "doc_3", reason: "memory_limit" } },
      { type: "document.cancelled", data: { document: "doc_4", inputVersion: 2 } }
    ])
    expect((yield* ask("GET /api/events?after=latest")).json).toEqual({ events: [], next: rest.next })
  })

  test("move a quiet tenant's cursor past the others'", function* ({ add, ask, docflow }) {
    for (const tenant of ["a", "a", "b"]) yield* docflow.cancel((yield* add("lease", { tenant })).document)
    const nextOf = (query) => Effect.map(ask(`GET /api/events?tenant=a&${query}`), ({ json }) => json.next)
    expect(yield* Effect.forEach(["limit=1", "after=1", "after=2"], nextOf)).toEqual([1, 3, 3])
  })

  test("stream to their tenant only, and resume from Last-Event-ID", function* ({ add, docflow, listen, token }) {
    const own = { token: yield* token("a", ["read"], "a") }
    const end = (tenant) => Effect.flatMap(add("lease", { tenant }), ({ document }) => docflow.cancel(document))
    const stream = yield* listen("GET /api/events/stream", own)
    yield* Effect.all([end("b"), end("a")])
    const seen = yield* stream.until("}\n\n")
    expect(seen).toMatch(/^id: 0\n\nid: 2\nevent: document.cancelled\ndata: \{.*"doc_2".*\}\n\n$/)
    yield* Effect.all([stream.cancel, end("a")])
    const resumed = yield* listen("GET /api/events/stream?after=0", { ...own, headers: { "last-event-id": "2" } })
    expect((yield* resumed.until("}\n\n")).match(/doc_\d+/g)).toEqual(["doc_3"])
  })

  test("end with their token", function* ({ add, ask, docflow, listen, token }) {
    const own = { token: yield* token("reader", ["read"]) }
    const stream = yield* listen("GET /api/events/stream", own)
    yield* docflow.cancel((yield* add("lease")).document)
    yield* stream.until("doc_1")
    yield* docflow.tokens.revoke("reader")
    expect((yield* ask("GET /api/documents", own)).status).toBe(401)
    yield* TestClock.adjust("1 second")
    expect(yield* stream.until()).toMatch(/event: problem\ndata: .*"unauthorized".*\n\n$/)
  })
})

describe("the server", () => {
  test("answers every error as a problem", function* ({ add, ask, raw }) {
    yield* add("lease")
    const CANCEL = "POST /api/documents/doc_1/cancel"
    const cases = [
      ["GET /api/nothing", {}, 404, "no such route"],
      ["GET /api/documents/%E0%A4%A", {}, 404, "no such route"],
      ["GET /api/documents/a%00b", {}, 404, "No document"],
      ["GET /api/documents?state=done", {}, 400, 'state: Expected "queued"'],
      ["GET /api/documents?stat=failed", {}, 400, "stat: is unexpected"],
      ["GET /api/documents?limit=5000", {}, 400, "1 to 1000"],
      ["GET /api/documents?tenant=", {}, 400, "tenant"],
      ["POST /api/documents", { body: "lease" }, 400, "?filename="],
      [CANCEL, { body: "{" }, 400, "The body"],
      [CANCEL, { json: { actor: "someone else" } }, 400, "actor: is unexpected"],
      [CANCEL, { json: { message: "x".repeat(2 ** 21) } }, 413, "JSON body"],
      ["POST /api/documents/doc_1/retry", {}, 409, "Cannot retry"],
      ["POST /api/queues/converson/pause", {}, 404, "conversion"],
      ["GET /api/documents", { headers: { padding: "x".repeat(20_000) } }, 431, "too long"]
    ]
    for (const [route, sent, status, detail] of cases) {
      expect(yield* ask(route, sent), route).toMatchObject({
        status,
        headers: { "content-type": "application/problem+json" },
        json: { status, detail: expect.stringContaining(detail) }
      })
    }
    expect(yield* (yield* raw("NOT HTTP\r\n\r\n")).answer).toMatch(/^HTTP\/1.1 400.*problem\+json/s)
  })

  test("does nothing for a request whose URL has options that the route would not read", function* (given) {
    const { add, ask, docflow, drain } = given
    yield* Effect.zipRight(add("huge", { tenant: "north" }), drain())
    for (const query of ["dryRun=true", "tenant=south"]) {
      const { json } = yield* ask(`POST /api/dead-letters/remove?${query}`, { json: { all: true } })
      expect(json).toMatchObject({ status: 400, detail: expect.stringContaining("JSON body") })
    }
    expect((yield* docflow.deadLetters.stats()).total).toBe(1)
    expect((yield* ask("POST /api/uploads?tenant=north", { json: { filename: "a.pdf" } })).status).toBe(400)
    for (const route of ["GET /healthz?at=1", "OPTIONS /api/uploads/any/content?signature=any"]) {
      expect((yield* ask(route)).status).toBeLessThan(300)
    }
  })

  test("keeps the message of a replace in the history", function* ({ add, ask }) {
    yield* add("lease")
    yield* ask("POST /api/documents/doc_1/replace?filename=b.pdf&message=signed+copy", { body: "deed" })
    const { history } = (yield* ask("GET /api/documents/doc_1/history")).json
    expect(history).toContainEqual(expect.objectContaining({ actor: "admin", message: "signed copy" }))
  })

  test("makes its first token under another name where a lesser one is admin", function* ({ ask, token }) {
    yield* token("admin", ["operate"], "north")
    const { secret } = yield* Server.firstToken
    const { json } = yield* ask("GET /api/me", { token: Redacted.value(secret) })
    expect([json.name, json.tenant, yield* Server.firstToken]).toEqual(["admin-2", undefined, undefined])
  })

  test("says 503 while the database is away, and keeps the cause to its log", function* ({ ask, logs }) {
    yield* (yield* Faults.Faults).fail("Reader.runs")
    const { headers, json } = yield* ask("GET /api/documents")
    expect([json.code, headers["retry-after"], logs.length]).toEqual(["unavailable", "5", 1])
  })

  test("is alive but not ready while its blobs are away", function* ({ ask }) {
    yield* (yield* Faults.Faults).outage("Blobs")
    const [live, ready] = yield* Effect.all([ask("GET /healthz"), ask("GET /readyz")])
    expect([live.status, ready.status]).toEqual([200, 503])
    expect(ready.json.detail).toBe("The database is up, and the blob store is down.")
  })

  test("lets no other site act or read", function* ({ ask }) {
    const headers = { origin: "https://other.example", cookie: `token=${ADMIN}` }
    const answers = [
      yield* ask("OPTIONS /api/documents", { token: null, headers }),
      yield* ask(SUBMIT, { token: null, headers, body: "lease" })
    ]
    expect(answers.map(({ status }) => status)).toEqual([404, 401])
    expect(answers.flatMap(({ headers }) => Object.keys(headers)).join()).not.toContain("access-control")
  })

  test("gives an overview", function* ({ add, ask, drain }) {
    yield* Effect.all([add("lease"), add("huge"), drain(), add("waiting"), TestClock.adjust("5 minutes")])
    const { json } = yield* ask("GET /api/overview?spanMs=7200000")
    expect(json).toMatchObject({ stepMs: 120_000, deadLetters: 1, workers: [] })
    expect(json.queues.find(({ queue }) => queue === "validation")).toMatchObject({ due: 1, delayMs: 300_000 })
    expect(json.activity.filter(({ queue }) => queue === "validation")).toMatchObject([{ succeeded: 1, failed: 1 }])
  })

  test("reprocesses a document by its tenant's key", function* ({ add, ask, drain }) {
    yield* Effect.zipRight(add("lease", { tenant: "north", key: "k" }), drain())
    expect((yield* ask("POST /api/reprocess", { json: { tenant: "north", document: "k" } })).json.matched).toBe(1)
  })

  test("pages a search", function* ({ add, ask }) {
    yield* Effect.replicateEffect(add("lease"), 3)
    const first = (yield* ask("GET /api/documents?limit=2&state=queued")).json
    const second = (yield* ask(`GET /api/documents?limit=2&cursor=${first.next}`)).json
    expect([first, second].map(({ documents }) => documents.map(({ document }) => document))).toEqual([
      ["doc_3", "doc_2"],
      ["doc_1"]
    ])
  })

  test("describes its routes, with no dangling reference", function* ({ ask }) {
    const { json, text } = yield* ask("GET /api/openapi.json", { token: null })
    const { requestBody, responses } = json.paths["/api/documents"].post
    expect(Object.keys(requestBody.content)).toEqual(["application/octet-stream", "multipart/form-data"])
    expect(Object.keys(responses)).toEqual(["200", "201", "default"])
    const download = json.paths["/api/documents/{document}/artifacts/{artifact}"].get
    expect(Object.keys(download.responses)).toEqual(["200", "206", "304", "default"])
    expect(Object.keys(download.responses[200].content)).toEqual(["*/*"])
    const required = (path) => json.paths[path].post.requestBody.required
    expect(["/api/jobs/{job}/cancel", "/api/uploads"].map(required)).toEqual([false, true])
    const referred = new Set([...text.matchAll(/#\/components\/schemas\/(\w+)/g)].map(([, name]) => name))
    expect([...referred].sort()).toEqual(Object.keys(json.components.schemas).sort())
  })

  test("has a typed client, whose refusals are problems", function* ({ url }) {
    const transformClient = HttpClient.mapRequest(HttpClientRequest.bearerToken(ADMIN))
    const { documents } = yield* HttpApiClient.make(Api, { baseUrl: url, transformClient }).pipe(
      Effect.provide(FetchHttpClient.layer)
    )
    const submit = (text: string, key: string) =>
      documents.submit({ urlParams: { filename: "a.pdf", key }, headers: {}, payload: bytes(text) })
    expect(yield* submit("lease", "k")).toMatchObject({ document: "doc_1", input: { bytes: 5 } })
    const calls = [
      submit("deed", "k"),
      submit("deed", ""),
      documents.status({ path: { document: "x" }, urlParams: {} })
    ]
    const refusals = yield* Effect.forEach(calls, Effect.flip)
    expect(refusals.map((each) => each instanceof Problem && each.code)).toEqual([
      "key_conflict",
      "invalid_input",
      "not_found"
    ])
  })

  test("at shutdown ends its streams, and lets a request finish", function* ({ docflow }) {
    const scope = yield* Scope.make()
    const app = Server.make({ adminToken: Redacted.make(ADMIN) })
    const { listen, raw } = clientOf(yield* Scope.extend(Server.listen(app, { port: 0, grace: "1 hour" }), scope))
    const { answer, socket } = yield* raw(`${head(SUBMIT, "content-length: 5")}lea`)
    yield* patientUntil(30)
    const stream = yield* listen("GET /api/events/stream")
    const closing = yield* Effect.fork(Scope.close(scope, Exit.void))
    expect(yield* stream.until()).toBe("id: 0\n\n")
    socket.write("se")
    expect(yield* answer).toContain("HTTP/1.1 201")
    yield* Fiber.join(closing)
    yield* eventually(() => socket.destroyed)
    expect((yield* docflow.status("doc_1")).input.bytes).toBe(5)
  })
})
