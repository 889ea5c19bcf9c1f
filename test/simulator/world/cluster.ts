/** Keeps the history's processes running, as a supervisor would, and hands them requests. */
import * as Cause from "effect/Cause"
import type * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as Runtime from "effect/Runtime"
import type { ProcessSpec } from "../history.js"
import { outcomeOf } from "../ports/call.js"
import { Host } from "./host.js"
import { launch, type Mismatch, type Services } from "./process.js"
import type { World } from "./world.js"

export interface Errand {
  readonly run: (services: Services) => Effect.Effect<unknown, { readonly _tag: string }>
  readonly done: (exit: Exit.Exit<unknown, { readonly _tag: string }>) => void
  /** Whether it is safe to repeat, so that the next life of the process takes it up. */
  readonly repeatable: boolean
}

interface Life {
  readonly host: Host
  readonly fiber: Fiber.RuntimeFiber<unknown, unknown>
  services?: Services
  /** Set once it has been asked to shut down. */
  restartMs?: number
}

interface Slot {
  readonly spec: ProcessSpec
  readonly errands: Set<Errand>
  lives: number
  life?: Life | undefined
}

const RESTART_MS = 300

export const isOutage = (exit: Exit.Exit<unknown, unknown>) =>
  Exit.isFailure(exit) &&
  [...Cause.failures(exit.cause)].some((error) => /^(Store|Blob)Error$/.test((error as { _tag: string })._tag))

export class Cluster {
  hasOpened = false
  private readonly slots = new Map<string, Slot>()
  private strangers = 0

  constructor(private readonly world: World) {
    for (const spec of world.history.setup.processes) {
      const slot = { spec, errands: new Set<Errand>(), lives: 0 }
      this.slots.set(spec.name, slot)
      world.timeline.after(0, () => this.boot(slot))
    }
  }

  hostOf(name: string) {
    return this.slots.get(name)?.life?.host
  }

  /** True if every process is up, and has nothing in hand. */
  isSteady() {
    for (const { errands, life } of this.slots.values()) {
      if (errands.size > 0 || !life?.services || life.host.frozen || life.restartMs !== undefined) return false
    }
    return this.strangers === 0
  }

  /** A process that the history does not have stands for its first. */
  ask(name: string | undefined, errand: Errand) {
    const slot = this.slots.get(name ?? "") ?? this.slots.values().next().value
    slot?.errands.add(errand)
    if (slot?.life) this.attend(slot, slot.life, errand)
  }

  kill(host: Host, restartMs: number) {
    const { world } = this
    host.dead = true
    world.hosts.delete(host)
    for (const work of world.working) if (work.host === host) world.working.delete(work)
    const slot = this.slots.get(host.spec.name)
    if (slot === undefined) {
      this.strangers--
      return
    }
    if (slot.life?.services) for (const errand of slot.errands) if (!errand.repeatable) slot.errands.delete(errand)
    slot.life = undefined
    world.timeline.after(restartMs, () => this.boot(slot))
  }

  shutDown(host: Host, restartMs: number) {
    const life = this.slots.get(host.spec.name)?.life
    if (life === undefined) return
    life.restartMs = restartMs
    life.fiber.unsafeInterruptAsFork(FiberId.none)
  }

  startStranger(mismatch: Mismatch) {
    const { world } = this
    const host = this.makeHost({ name: "stranger", role: "client", webhook: false }, ++this.strangers)
    const fiber = launch(world, host, () => world.announce("opened", { host, mismatched: true }), mismatch)
    fiber.addObserver((exit) => {
      if (outcomeOf(exit) === "BlobsMismatch") world.count("mismatched process refused")
      this.kill(host, 0)
    })
  }

  private makeHost(spec: ProcessSpec, life: number) {
    const { world } = this
    const host = new Host(`${spec.name}.${life}`, spec, world.timeline, world.history.setup.timeSlice)
    world.hosts.add(host)
    return host
  }

  private boot(slot: Slot) {
    const { world } = this
    const host = this.makeHost(slot.spec, ++slot.lives)
    const fiber = launch(world, host, (services) => {
      life.services = services
      this.hasOpened = true
      world.say(host.name, () => "is up")
      world.announce("opened", { host, mismatched: false })
      for (const errand of slot.errands) this.attend(slot, life, errand)
    })
    const life: Life = { host, fiber }
    slot.life = life
    fiber.addObserver((exit) => {
      const how = outcomeOf(exit)
      world.say(host.name, () => `exits: ${how}`)
      // A process may give up while it starts, but not once it holds a lease.
      const expected = isOutage(exit) ? !host.hasWorked : how === "interrupted" && life.restartMs !== undefined
      const why = Exit.isFailure(exit) ? Cause.pretty(exit.cause) : how
      if (!expected) world.violate("progress", `${host.name} ended by itself: ${why}`)
      this.kill(host, life.restartMs ?? RESTART_MS)
    })
  }

  private attend(slot: Slot, { services }: Life, errand: Errand) {
    if (services === undefined) return
    Runtime.runFork(services.runtime, errand.run(services), { immediate: false }).addObserver((exit) => {
      // Those that were cut short by a shutdown fare as they would in a crash.
      if (outcomeOf(exit) === "interrupted" && slot.life?.restartMs !== undefined) return
      slot.errands.delete(errand)
      errand.done(exit)
    })
  }
}
