/** HTTPS connections that follow HTTPS_PROXY and NO_PROXY. */
import * as Https from "node:https"
import * as Effect from "effect/Effect"
import { variable } from "./variable.js"

/** Holds nothing of the URL, which may have a password. */
const MALFORMED =
  "HTTPS_PROXY is not a valid http or https URL. Write it in full, as in http://proxy:3128, " +
  "and percent-encode any password in it."

export const makeHttpsAgent = Effect.fnUntraced(function* <E>(
  settings: Https.AgentOptions,
  refuse: (message: string) => E
): Effect.fn.Return<Https.Agent, E> {
  const proxy = yield* variable("https_proxy", "HTTPS_PROXY")
  // Node would ignore any other scheme, and connect directly.
  if (proxy !== undefined && !/^https?:\/\//.test(proxy)) return yield* Effect.fail(refuse(MALFORMED))
  const proxyEnv = { https_proxy: proxy, no_proxy: yield* variable("no_proxy", "NO_PROXY") }
  return yield* Effect.try({ try: () => new Https.Agent({ ...settings, proxyEnv }), catch: () => refuse(MALFORMED) })
})
