/** All that outlives a process: time, the store, the blobs, and the record of what was done to them. */
import { createHash } from "node:crypto"
import { MemoryBlobs } from "docflow/store-memory"
import { type Dice, makeDice } from "../dice.js"
import type { Action, CallFault, History, Point } from "../history.js"
import { Database, runSync } from "./database.js"
import type { Claim, Facts, Observer, Work } from "./facts.js"
import { EPOCH_MS, type Host } from "./host.js"
import { Timeline } from "./timeline.js"

export interface Violation {
  readonly guarantee: string
  readonly message: string
  readonly atMs: number
}

/** Stands in all that a user wrote: bytes, filenames and titles. */
export const SECRET = "Confidential"

export const bytesOf = (content: string) => Buffer.from(`${SECRET} ${content}`)
export const digestOf = (bytes: Uint8Array) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`

export class World {
  readonly timeline = new Timeline()
  readonly database = new Database(() => this.storeNow())
  readonly blobs = runSync(MemoryBlobs.make)
  readonly hosts = new Set<Host>()
  readonly working = new Set<Work>()
  /** The content that was handed in, by digest. */
  readonly contents = new Map<string, string>()
  /** Keys of the blobs that a fault has changed or removed. */
  readonly tampered = new Set<string>()
  /** The reason of each failure that a port has given. */
  readonly troubles = new Set<string>()
  readonly counts = new Map<string, number>()
  readonly points: Array<Point & { readonly atMs: number }> = []
  violation: Violation | undefined
  /** When the last fault aimed at any process ends. */
  troubledUntil = 0
  storeOffsetMs = 0
  storeClockMoved = false
  outage: { readonly from: number; readonly until: number } | undefined
  /** False once faults have stopped. */
  armed = true
  /** Carries out a step that is not a fault of the call itself. */
  act: (action: Action, caller?: Host) => void = () => {}

  private readonly observers: { [Name in keyof Facts]?: Array<(fact: never) => void> } = {}
  private readonly claims = new Map<string, Claim>()
  private readonly dice = new Map<string, Dice>()
  private readonly reached = new Map<string, number>()

  constructor(
    readonly history: History,
    /** Given only when a trace is wanted. */
    readonly trace: Array<string> | undefined
  ) {
    this.observe({
      changed: ({ after, claimed, host }) => {
        for (const job of claimed) {
          const claim = { host, job, at: this.timeline.now, absentMs: host.absentMs, works: [] }
          this.claims.set(`${host.name} ${after.run.id} ${job.stage} ${job.item?.number}`, claim)
          this.claims.set(`${job.id} ${job.attempt}`, claim)
        }
      }
    })
  }

  storeNow() {
    return EPOCH_MS + this.timeline.now + this.storeOffsetMs
  }

  latestClaim(host: Host, run: string | undefined, stage: string, item: number | undefined) {
    return this.claims.get(`${host.name} ${run} ${stage} ${item}`)
  }

  claimOf(job: number, attempt: number) {
    return this.claims.get(`${job} ${attempt}`)
  }

  blob(key: string) {
    return this.blobs.readLocalFile(`memory:/${key}`)
  }

  diceFor(name: string) {
    const dice = this.dice.get(name) ?? makeDice(this.history.seed, name)
    this.dice.set(name, dice)
    return dice
  }

  /** Mostly short, now and then long. */
  latency(name: string) {
    return 1 + Math.floor(this.diceFor(name).next() ** 3 * this.history.setup.latencyMs)
  }

  /** Carries out the steps that wait for this point, and returns the one that decides how the call goes, if any. */
  reach(side: Point["side"], call: string, caller: Host): CallFault | undefined {
    if (!this.armed) return undefined
    const nth = (this.reached.get(side + call) ?? 0) + 1
    this.reached.set(side + call, nth)
    this.points.push({ side, call, nth, atMs: this.timeline.now })
    let fault: CallFault | undefined
    for (const step of this.history.steps) {
      const { when } = step
      if ("atMs" in when || when.call !== call || when.side !== side) continue
      if (nth < when.nth || nth >= when.nth + (when.times ?? 1)) continue
      if (step.do === "fail") fault = step
      else this.act(step, caller)
    }
    return fault
  }

  trouble(host: Host, ms: number) {
    host.troubledUntil = Math.max(host.troubledUntil ?? 0, this.timeline.now + ms + 1)
    this.troubledUntil = Math.max(this.troubledUntil, host.troubledUntil)
  }

  observe(observer: Observer) {
    for (const name of Object.keys(observer) as Array<keyof Facts>) {
      this.observers[name] = [...(this.observers[name] ?? []), observer[name] as (fact: never) => void]
    }
  }

  announce<Name extends keyof Facts>(name: Name, fact: Facts[Name]) {
    for (const observer of this.observers[name] ?? []) observer(fact as never)
  }

  count(name: string) {
    this.counts.set(name, (this.counts.get(name) ?? 0) + 1)
  }

  say(who: string, text: () => string) {
    this.trace?.push(`${String(this.timeline.now).padStart(6)} ${who.padEnd(10)} ${text()}`)
  }

  /** The first violation ends the history. */
  violate(guarantee: string, message: string) {
    this.violation ??= { guarantee, message, atMs: this.timeline.now }
  }
}
