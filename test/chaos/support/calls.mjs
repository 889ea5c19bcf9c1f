// Every call that a scripted worker makes, and every request to the receiver, waits here for its answer.
import { once } from "node:events"
import { createServer } from "node:http"
import { text } from "node:stream/consumers"
import { until } from "./waiting.mjs"

/** Calls have a `stage`, a document's `name` and a `worker`. A pattern gives any of these, or is just a stage. */
const matcher = (pattern) => (call) =>
  Object.entries(typeof pattern === "string" ? { stage: pattern } : pattern).every(([key, is]) => call[key] === is)

export function makeCalls() {
  const calls = []
  const rules = new Set()
  const all = (pattern) => calls.filter(matcher(pattern))
  const on = (pattern, react) => {
    const rule = { matches: matcher(pattern), react }
    rules.add(rule)
    return () => rules.delete(rule)
  }
  return {
    all,
    on,
    /** Waits for so many calls, and gives them. */
    some: (pattern, count) =>
      until(
        () => all(pattern),
        ({ length }) => length >= count
      ),
    /** Waits for a call. The first is number 1. */
    nth: (pattern, number = 1) => until(() => all(pattern)[number - 1]),
    /** Leaves matching calls unanswered. Returns a function that lets them, and later ones, succeed. */
    hold: (pattern) => {
      const withdraw = on(pattern, () => {})
      return () => {
        withdraw()
        for (const call of all(pattern)) call.answer()
      }
    },
    /** The first rule that matches decides. Without one, the call succeeds. */
    receive: (facts, reply) => {
      const call = { ...facts, answered: false, interrupted: false }
      call.answer = (order = {}) => {
        if (!call.answered) reply(order)
        call.answered = true
      }
      calls.push(call)
      const rule = [...rules].find(({ matches }) => matches(call))
      if (rule) rule.react(call)
      else call.answer()
      return call
    }
  }
}

/** Each whole request becomes a call of the stage `notify`, to be answered with a `status` and `headers`. */
export async function startReceiver({ defer }, calls) {
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => undefined)
    if (body === undefined) return
    const { data, type } = JSON.parse(body)
    const facts = { stage: "notify", name: data.key, type, key: request.headers["idempotency-key"], body }
    calls.receive(facts, ({ headers, status = 204 }) => response.writeHead(status, headers).end())
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  defer(() => server.close().closeAllConnections())
  return `http://127.0.0.1:${server.address().port}/`
}
