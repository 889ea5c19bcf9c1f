/** Carries out a history's steps. A fault is counted only if it had something to befall. */
import { type Action, describeAction, type Mishap, type Upset } from "../history.js"
import { TRANSFORM } from "../ports/converter.js"
import type { Cluster } from "./cluster.js"
import { runSync } from "./database.js"
import type { Host } from "./host.js"
import { makeRequests } from "./requests.js"
import { bytesOf, digestOf, type World } from "./world.js"

const befall = (world: World, cluster: Cluster, { ms, ...mishap }: Mishap, host: Host | undefined): boolean => {
  if (host === undefined || host.dead || (host.frozen && mishap.do !== "crash")) return false
  if (mishap.do !== "move wall clock") world.trouble(host, ms)
  if (mishap.do === "crash") cluster.kill(host, ms)
  else if (mishap.do === "shut down") cluster.shutDown(host, ms)
  else if (mishap.do === "cut off") host.cutOffUntil = world.timeline.now + ms
  else if (mishap.do === "move wall clock") host.wallOffsetMs += ms
  else host.freeze(ms, mishap.do === "suspend")
  return true
}

const tamper = (world: World, keys: RegExp, change: (key: string) => void): boolean => {
  const candidates = world.blobs.keys().filter((key) => keys.test(key))
  if (candidates.length === 0) return false
  const key = world.diceFor("tamper").pick(candidates)
  world.tampered.add(key)
  change(key)
  return true
}

/** As a database that was restored from a backup would find, when it gives out a document's number again. */
const leaveForeignArtifact = (world: World): boolean => {
  const key = `preview/doc_1/v1/${TRANSFORM}.png`
  if (world.blob(key)) return false
  runSync(world.blobs.putArtifact(key, Buffer.from("foreign"), digestOf(bytesOf("foreign"))))
  return true
}

const upset = (world: World, cluster: Cluster, action: Upset): boolean => {
  const { now } = world.timeline
  switch (action.do) {
    case "store outage":
      world.outage = { from: world.outage?.from ?? now, until: Math.max(world.outage?.until ?? 0, now + action.ms) }
      return true
    case "move store clock":
      world.storeOffsetMs += action.ms
      world.storeClockMoved = true
      return true
    case "damage input":
      return tamper(world, /^input\//, world.blobs.damage)
    case "lose input":
      return tamper(world, /^input\//, (key) => runSync(world.blobs.remove(key)))
    case "damage artifact":
      return tamper(world, /^(preview|metadata)\//, world.blobs.damage)
    case "leave foreign artifact":
      return leaveForeignArtifact(world)
    default:
      // Until one process has opened, no pair is the right one.
      if (cluster.hasOpened) cluster.startStranger(action.do === "start with other blobs" ? "blobs" : "database")
      return cluster.hasOpened
  }
}

export const MISHAPS: ReadonlyArray<Mishap["do"]> = [
  "crash",
  "shut down",
  "freeze",
  "suspend",
  "cut off",
  "move wall clock"
]

const isMishap = (action: Action): action is Mishap => MISHAPS.includes(action.do as Mishap["do"])

export const makeActor = (world: World, cluster: Cluster) => {
  const ask = makeRequests(world, cluster)
  return (action: Action, caller?: Host) => {
    if (action.do === "fail") return
    if ("by" in action) {
      world.say(action.by, () => `> ${describeAction(action)}`)
      return ask(action)
    }
    const host = "process" in action && action.process ? cluster.hostOf(action.process) : caller
    if (!(isMishap(action) ? befall(world, cluster, action, host) : upset(world, cluster, action))) return
    world.count(`fault: ${action.do}`)
    world.say(isMishap(action) ? (host?.name ?? "") : "", () => `! ${describeAction(action)}`)
  }
}
