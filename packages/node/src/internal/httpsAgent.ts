/**
 * HTTPS connections that follow HTTPS_PROXY and NO_PROXY, as curl's do. Node's `proxyEnv` leaves a refused tunnel
 * open, and its reset then ends the process. https-proxy-agent passes a proxy's refusal off as the server's answer, and
 * checks an IP address's certificate against the wrong name.
 */
import * as Http from "node:http"
import * as Https from "node:https"
import { BlockList, isIP } from "node:net"
import type { Duplex } from "node:stream"
import * as Tls from "node:tls"
import * as Effect from "effect/Effect"
import { basicCredentials } from "./credentials.js"
import { variable } from "./variable.js"

const TUNNEL_MS = 10_000

const isInRange = (address: string, range: string): boolean => {
  const [base = "", bits] = range.split("/")
  const [family, most] = isIP(address) === 6 ? (["ipv6", 128] as const) : (["ipv4", 32] as const)
  const length = Number.parseInt(bits ?? `${most}`, 10)
  if (isIP(base) !== isIP(address) || !(length >= 0 && length <= most)) return false
  const list = new BlockList()
  list.addSubnet(base, length, family)
  return list.check(address, family)
}

/** A name in NO_PROXY covers the names under it. */
const covers = (entry: string, host: string, port: string): boolean => {
  const name = entry.replace(/^\*?\./, "")
  if (entry === "*" || (isIP(host) && isInRange(host, entry))) return true
  return [`.${host}`, `.${host}:${port}`].some((each) => each.endsWith(`.${name}`))
}

/** Its `code` is for messages, and holds nothing of the proxy's URL. */
const trouble = (code: string): NodeJS.ErrnoException => Object.assign(new Error(code), { code })

const tunnel = (setting: string, target: string): Promise<Duplex> =>
  new Promise((resolve, reject) => {
    const proxy = URL.parse(setting.includes("://") ? setting : `http://${setting}`)
    if (!proxy?.protocol.match(/^https?:$/)) return reject(trouble("an HTTPS_PROXY that is no http or https URL"))
    const credentials = basicCredentials(proxy)
    const headers = { host: target, ...(credentials && { "proxy-authorization": credentials }) }
    // Left alone, Node would take the name for the proxy's certificate from the Host header.
    const servername = isIP(proxy.hostname.replace(/[[\]]/g, "")) ? "" : proxy.hostname
    const options = { method: "CONNECT", path: target, headers, servername, agent: false, timeout: TUNNEL_MS }
    const request = (proxy.protocol === "https:" ? Https : Http).request(proxy.origin, options)
    request.on("timeout", () => request.destroy(trouble("ETIMEDOUT")))
    request.on("error", ({ code }: NodeJS.ErrnoException) => reject(trouble(`${code} at the proxy`)))
    request.on("connect", ({ statusCode }, socket) => {
      if (statusCode === 200) return resolve(socket.setTimeout(0))
      socket.destroy()
      reject(trouble(`HTTP ${statusCode} from the proxy`))
    })
    request.end()
  })

export const makeHttpsAgent = Effect.fnUntraced(function* (
  settings: Https.AgentOptions
): Effect.fn.Return<Https.Agent> {
  const agent = new Https.Agent(settings)
  const proxy = yield* variable("https_proxy", "HTTPS_PROXY")
  if (proxy === undefined) return agent
  const exceptions = (yield* variable("no_proxy", "NO_PROXY"))?.toLowerCase().match(/[^\s,]+/g) ?? []
  type Connected = (error: Error | null, socket?: Duplex) => void
  const createConnection = (options: Tls.ConnectionOptions, done: Connected): Duplex | undefined => {
    const { host = "", port } = options
    if (exceptions.some((entry) => covers(entry, host, `${port}`))) return Tls.connect(options)
    tunnel(proxy, `${isIP(host) === 6 ? `[${host}]` : host}:${port}`)
      .then((socket) => Tls.connect({ ...options, socket }))
      .then((socket) => done(null, socket), done)
    return undefined
  }
  return Object.assign(agent, { createConnection })
})
