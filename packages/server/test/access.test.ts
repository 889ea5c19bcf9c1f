/** Every route of the API's definition, with every role, with the wrong tenant and with no token. */
import { HttpApi } from "@effect/platform"
import { expect, it } from "@effect/vitest"
import { Cron, Discard, Engine, Job, Reader } from "docflow"
import { Api, Server } from "docflow/server"
import { Effect, Option, Redacted, Schema, Stream } from "effect"
import { bytes, clientOf, type Given, test } from "./support.js"

const doomed = Job.make("doomed", {
  args: Schema.Struct({}),
  run: () => new Discard({ fault: "environment", reason: "broken" })
})
const nightly = Cron.make(doomed, { name: "nightly", expression: "@daily", args: {} })

/** Each makes something of the tenant `north` for a route to act on, and gives its id. */
const make = {
  completed: ({ add, drain }: Given) =>
    Effect.map(Effect.zipLeft(add("lease", { tenant: "north" }), drain()), ({ document }) => document),
  failed: ({ add, drain }: Given) =>
    Effect.map(Effect.zipLeft(add("huge", { tenant: "north" }), drain()), ({ document }) => document),
  job: ({ drain }: Given) =>
    Effect.flatMap(Engine.Engine, (engine) => engine.start(doomed, {}, { tenant: "north" })).pipe(
      Effect.zipLeft(drain([doomed])),
      Effect.map(({ run }) => run)
    ),
  upload: ({ docflow }: Given) =>
    Effect.map(docflow.stage({ filename: "a.pdf", content: bytes("lease"), tenant: "north" }), ({ id }) => id),
  queue: () => Effect.succeed("metadata"),
  schedule: () => Effect.as(Cron.catchUp([nightly]), "nightly")
}

/**
 * What another tenant's token gets. `hidden`: 404. `own`: an answer with nothing of `north`'s in it, and 403 if it
 * names `north`. `installation`: 403, as any tenant's token does.
 */
type Reach = "hidden" | "own" | "installation"
type Case = [
  role: "submit" | "read" | "operate" | "any" | "none",
  reach: Reach,
  target?: keyof typeof make,
  sent?: { query?: string; body?: string; json?: object; status?: number }
]

const FILE = { query: "filename=a.pdf", body: "lease" }

const CASES: Record<string, Case> = {
  "POST /api/documents": ["submit", "own", undefined, FILE],
  "GET /api/documents": ["read", "own", "completed"],
  "GET /api/documents/:document": ["read", "hidden", "completed"],
  "GET /api/documents/:document/history": ["read", "hidden", "completed"],
  "GET /api/documents/:document/attempts": ["read", "hidden", "completed"],
  "GET /api/documents/:document/why": ["read", "hidden", "failed"],
  "GET /api/documents/:document/artifacts/:artifact": ["read", "hidden", "completed"],
  "GET /api/documents/:document/artifacts/:artifact/:name": ["read", "hidden", "completed"],
  "POST /api/documents/:document/replace": ["operate", "hidden", "completed", FILE],
  "POST /api/documents/:document/cancel": ["operate", "hidden", "failed"],
  "POST /api/documents/:document/retry": ["operate", "hidden", "failed"],
  "GET /api/documents/:document/verify": ["read", "hidden", "completed"],
  "POST /api/reprocess": ["operate", "own", "completed"],
  "DELETE /api/documents/:document": ["operate", "hidden", "completed"],

  "POST /api/uploads": ["submit", "own", undefined, { json: { filename: "a.pdf" } }],
  "GET /api/uploads/:upload": ["submit", "hidden", "upload"],
  "POST /api/uploads/:upload/complete": ["submit", "hidden", "upload"],
  "POST /api/uploads/:upload/abort": ["submit", "hidden", "upload"],
  "PUT /api/uploads/:upload/content": ["none", "own", "upload", { query: "signature=wrong", body: "x", status: 403 }],
  "OPTIONS /api/uploads/:upload/content": ["none", "own", "upload"],

  "GET /api/events": ["read", "own", "completed"],
  "GET /api/events/stream": ["read", "own"],

  "GET /api/dead-letters": ["read", "own", "failed"],
  "GET /api/dead-letters/stats": ["read", "own", "failed"],
  "GET /api/dead-letters/:letter": ["read", "hidden", "failed"],
  "POST /api/dead-letters/retry": ["operate", "own", "failed", { json: { all: true } }],
  "POST /api/dead-letters/remove": ["operate", "own", "failed", { json: { all: true } }],
  "GET /api/summary": ["read", "own", "failed"],

  "GET /api/jobs": ["read", "own", "job"],
  "GET /api/jobs/:job": ["read", "hidden", "job"],
  "GET /api/jobs/:job/history": ["read", "hidden", "job"],
  "GET /api/jobs/:job/why": ["read", "hidden", "job"],
  "POST /api/jobs/:job/cancel": ["operate", "hidden", "job"],
  "POST /api/jobs/:job/retry": ["operate", "hidden", "job"],

  "GET /api/queues": ["read", "installation"],
  "GET /api/queues/:queue": ["read", "installation", "queue"],
  "POST /api/queues/:queue/pause": ["operate", "installation", "queue"],
  "POST /api/queues/:queue/resume": ["operate", "installation", "queue"],
  "POST /api/queues/:queue/scale": ["operate", "installation", "queue", { json: { concurrency: 2 } }],
  "POST /api/queues/:queue/limit": ["operate", "installation", "queue", { json: { rate: { count: 9, perMs: 1000 } } }],
  "GET /api/cron": ["read", "installation", "schedule"],
  "POST /api/cron/:schedule/pause": ["operate", "installation", "schedule"],
  "POST /api/cron/:schedule/resume": ["operate", "installation", "schedule"],
  "POST /api/cron/:schedule/run": ["operate", "installation", "schedule"],
  "DELETE /api/cron/:schedule": ["operate", "installation", "schedule"],

  "GET /api/overview": ["read", "installation", "failed"],
  "GET /api/health": ["read", "installation"],
  "POST /api/doctor": ["operate", "installation"],
  "GET /api/workers": ["read", "installation"],
  "GET /api/actions": ["read", "installation"],
  "DELETE /api/tenants/:tenant": ["operate", "installation", "completed"],
  "POST /api/cleanup": ["operate", "installation", undefined, { json: { apply: true } }],
  "GET /api/retention": ["read", "installation"],
  "PATCH /api/retention": ["operate", "installation", undefined, { json: { replacedMs: 1000, documentsMs: null } }],

  "GET /metrics": ["read", "installation"],
  "GET /api/me": ["any", "own"],
  "GET /api/openapi.json": ["none", "own"],
  "GET /readyz": ["none", "own"],
  "GET /healthz": ["none", "own"]
}

const routes = new Map()
HttpApi.reflect(Api, {
  onGroup: () => {},
  onEndpoint: ({ endpoint }) => void routes.set(`${endpoint.method} ${endpoint.path}`, endpoint)
})

it("has a case for every route", () => expect(Object.keys(CASES).sort()).toEqual([...routes.keys()].sort()))

const ROLES = ["submit", "read", "operate"] as const
const CALLERS = [undefined, "north", "south"].flatMap((tenant) => ROLES.map((role) => ({ role, tenant })))

/** Undefined where the call is allowed. */
const refusalOf = ([needed, reach]: Case, { role, tenant }: (typeof CALLERS)[number]) => {
  if (needed === "none" || needed === "any") return undefined
  if (![needed, "operate"].includes(role) || (reach === "installation" && tenant)) return 403
  return reach === "hidden" && tenant === "south" ? 404 : undefined
}

/** All that `north` has, and the installation's settings. */
const state = Effect.flatMap(Reader.Reader, (reader) =>
  Effect.all([
    reader.runs({ tenant: "north" }),
    reader.records({ kind: "upload", tenant: "north" }),
    ...["queue", "schedule", "installation"].map((kind) => reader.records({ kind }))
  ])
)

const fieldsOf = (schema) => Option.getOrUndefined(schema)?.fields ?? {}

test("each route admits its role and its tenant, and no others", function* (given) {
  const revoked = yield* Effect.zipLeft(given.token("old", ["operate"]), given.docflow.tokens.revoke("old"))
  // The key that signs uploads is made on first use.
  yield* given.docflow.tokens.sign("")

  let unchanged: { id?: string; target?: string } | undefined
  for (const [route, endpoint] of routes) {
    const [role, , target, { query = "", status, ...sent } = {}] = CASES[route]
    // Erasing a tenant takes its tokens, so each route has its own.
    const callers = yield* Effect.forEach(CALLERS, (caller, index) =>
      Effect.map(given.token(`${index} ${route}`, [caller.role], caller.tenant), (token) => ({ ...caller, token }))
    )
    const prepare = target ? make[target](given) : Effect.succeed("")
    // A route that only reads can share its target with the one before.
    const reads = endpoint.method === "GET"
    let id = reads && target === unchanged?.target ? unchanged?.id : yield* prepare
    unchanged = reads ? { id, target } : undefined
    const ask = (token, naming?: string) => {
      const filled = { artifact: "preview", name: `${id}%2Fv1%2Ftransform-v2.png`, tenant: "north" }
      const path = route.replace(/:(\w+)/g, (_, name) => filled[name] ?? id)
      const inUrl = naming && "tenant" in fieldsOf(endpoint.urlParamsSchema)
      const json = naming && !inUrl ? { ...sent.json, tenant: naming } : sent.json
      return given.ask(`${path}?${query}${inUrl ? `&tenant=${naming}` : ""}`, { ...sent, json, token })
    }
    const before = yield* state

    for (const token of role === "none" ? [] : [null, revoked]) {
      expect((yield* ask(token)).json?.code, `${route} with ${token}`).toBe("unauthorized")
    }
    const namesTenant = [endpoint.urlParamsSchema, endpoint.payloadSchema].some((each) => "tenant" in fieldsOf(each))
    if (namesTenant) expect((yield* ask(callers.at(-1).token, "north")).status, `${route} naming north`).toBe(403)
    const refused = callers.filter((caller) => refusalOf(CASES[route], caller))
    for (const caller of refused) {
      expect((yield* ask(caller.token)).status, `${route} as ${caller.role} ${caller.tenant}`).toBe(
        refusalOf(CASES[route], caller)
      )
    }

    const allowed = callers.filter((caller) => !refused.includes(caller))
    const check = Effect.fnUntraced(function* (token, who) {
      const answer = yield* ask(token)
      const isRight = status ? answer.status === status : answer.status < 300
      expect(isRight, `${route} as ${who}: ${answer.status} ${answer.text.slice(0, 200)}`).toBe(true)
      return answer
    })
    for (const { token } of allowed.filter(({ tenant }) => tenant === "south")) {
      expect((yield* check(token, "south")).text, route).not.toMatch(/north|memory_limit|"(total|matched)":[1-9]/)
    }
    expect(yield* state, `what ${route} changed`).toEqual(before)

    const others = allowed.filter(({ tenant }) => tenant !== "south").map(({ token }) => token)
    for (const token of role === "none" ? [null] : others) {
      if (!reads && token !== others[0]) id = yield* prepare
      yield* check(token, "one who may")
    }
    yield* given.docflow.queues.resume("metadata")
    // Whatever `south` can count must then be another's.
    if (role === "submit") yield* given.docflow.deleteTenant("south")
  }
})

test("tenants do not collide on a key, and each has its own by it", function* ({ ask, token }) {
  for (const tenant of ["north", "south"]) {
    const own = { token: yield* token(tenant, ["submit", "read"], tenant) }
    expect((yield* ask("POST /api/documents?filename=a&key=k", { ...own, body: tenant })).status).toBe(201)
    expect((yield* ask("GET /api/documents/k/artifacts/input", own)).text).toBe(tenant)
    expect((yield* ask(`GET /api/documents/k?tenant=${tenant}`)).json.tenant).toBe(tenant)
  }
})

test("a token's name is the actor, whoever the caller claims to be", function* ({ add, ask, docflow, token }) {
  const own = { token: yield* token("on-call", ["operate"]), json: { message: "a mistake" } }
  yield* Effect.replicateEffect(add("lease"), 2)
  yield* ask("POST /api/documents/doc_1/cancel", own)
  yield* ask("POST /api/queues/metadata/pause", own)
  yield* docflow.as({ name: "on-call", roles: ["operate"] }).cancel("doc_2", { actor: "another", ...own.json })
  const [one, two] = yield* Effect.forEach(["doc_1", "doc_2"], docflow.history)
  const { actions } = yield* docflow.actions()
  expect([one.at(-1), two.at(-1), actions[0]]).toMatchObject(Array(3).fill({ actor: "on-call", ...own.json }))
  expect(actions.map(({ action }) => action)).toEqual(["queues pause", "tokens create"])
})

test("the service refuses by itself, streams too, and offers no principal its tokens", function* ({ docflow }) {
  const submitter = docflow.as({ name: "form", roles: ["submit"] })
  const refused = [submitter.list(), Stream.runDrain(submitter.eventLog), Stream.runDrain(submitter.events())]
  for (const call of refused) expect((yield* Effect.flip(call))._tag).toBe("Forbidden")
  const north = docflow.as({ name: "north", roles: ["operate"], tenant: "north" })
  expect((yield* Effect.flip(north.forTenant("south").forTenant("north").list()))._tag).toBe("Forbidden")
  expect(submitter.may.filter((call) => !call.startsWith("uploads."))).toEqual(["submit", "stage"])
  expect(["jobs.retry", "queues.list"].map((call) => north.may.includes(call))).toEqual([true, false])
  for (const member of ["tokens", "as", "work"]) expect(north).not.toHaveProperty(member)
})

test("the first token is made once, and only its hash is kept", function* ({ ask, docflow }) {
  const token = Redacted.value((yield* Server.firstToken).secret)
  expect([yield* Server.firstToken, (yield* ask("GET /api/me", { token })).json.name]).toEqual([undefined, "admin"])
  const forged = token.replace(/.$/, (digit) => (digit === "0" ? "1" : "0"))
  for (const wrong of [forged, "wrong"]) expect((yield* ask("GET /api/me", { token: wrong })).status).toBe(401)
  const records = yield* (yield* Reader.Reader).records({ kind: "token" })
  expect([records.length, JSON.stringify(records).includes(token.slice(-64))]).toEqual([1, false])
  const namesake = docflow.tokens.create({ name: "admin", roles: ["read"], tenant: "north" })
  expect((yield* Effect.flip(namesake)).message).toContain("already")
})

test("a worker's port has only the probes and metrics", function* ({ token }) {
  const { ask } = clientOf(yield* Server.listen(Server.makeProbes(), { port: 0, grace: 0 }))
  const own = { token: yield* token("prometheus", ["read"]) }
  expect((yield* ask("GET /metrics", own)).text).toContain("docflow_database_up 1")
  const answers = yield* Effect.all([ask("GET /metrics"), ask("GET /healthz"), ask("GET /api/documents", own)])
  expect(answers.map(({ status }) => status)).toEqual([401, 200, 404])
})
