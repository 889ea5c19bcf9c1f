/** Makes calls to a port fail, at the moment that a test chooses. */
import { Blobs, Converter, Notifier, type Reader, Store } from "docflow"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Stream from "effect/Stream"
import { crash } from "./TestWorker.js"

/** The ports that can be made to fail, by name. */
export interface Ports {
  readonly Store: Store.Service
  readonly Reader: Reader.Service
  readonly Blobs: Blobs.Service
  readonly Converter: Converter.Service
  readonly Notifier: Notifier.Service
}
/** The name of one. */
export type Port = keyof Ports

const INFALLIBLE = ["inTransaction", "subscribe", "location", "pathOf", "transforms", "external"] as const

/** Such as `Store.commit`. */
export type Method = {
  [P in Port]: `${P}.${Exclude<keyof Ports[P] & string, (typeof INFALLIBLE)[number]>}`
}[Port]

type Member<M> = M extends `${infer P extends Port}.${infer Name}` ? Ports[P][Name & keyof Ports[P]] : never
/** The arguments of a method. */
export type Args<M extends Method> = Member<M> extends (...args: infer A) => unknown ? A : []

const unavailable = (message: string): Store.StoreError => new Store.StoreError({ reason: "unavailable", message })

/** What each port says when it cannot be reached. */
const DOWN = {
  Store: unavailable,
  Reader: unavailable,
  Blobs: (message: string): Blobs.BlobError => new Blobs.BlobError({ reason: "blobs_unavailable", message }),
  Converter: (message: string): Converter.ConverterError =>
    new Converter.ConverterError({ reason: "converter_unavailable", message, exit: "not_started" }),
  Notifier: (message: string): Notifier.NotifierError =>
    new Notifier.NotifierError({ reason: "receiver_unavailable", message })
}
/** The error of a method's port. */
export type ErrorOf<M extends Method> = M extends `${infer P extends Port}.${string}`
  ? ReturnType<(typeof DOWN)[P]>
  : never

/** The calls that a fault strikes. */
export interface Which<M extends Method> {
  /** Counts from 1, from now. Default 1. */
  readonly nth?: number | undefined
  /** How many calls in a row, from that one on. Default 1. */
  readonly times?: number | undefined
  /** Counts only the calls whose arguments this accepts. */
  readonly when?: ((...args: Args<M>) => boolean) | undefined
}

/** The calls to fail, and with what. */
export interface Failing<M extends Method> extends Which<M> {
  /** By default, the port says that it is unavailable. */
  readonly error?: ErrorOf<M> | undefined
}

/** A fault that has been set. */
export interface Fault {
  /** How many calls it has struck so far. A test that asserts this knows that its fault was met. */
  readonly hits: () => number
  /** Strikes no more. */
  readonly end: Effect.Effect<void>
}

/** Sets faults. */
export interface Service {
  /** The call fails, and never reaches the port. */
  readonly fail: <M extends Method>(method: M, which?: Failing<M>) => Effect.Effect<Fault>
  /** The port carries the call out, and the caller gets an error. */
  readonly loseReply: <M extends Method>(method: M, which?: Failing<M>) => Effect.Effect<Fault>
  /** Kills the `TestWorker` that makes the call: `before` the port sees it, or by default `after` it is carried out. */
  readonly kill: <M extends Method>(
    method: M,
    which?: Which<M> & { readonly moment?: "before" | "after" | undefined }
  ) => Effect.Effect<Fault>
  /** Every call fails for this long, or until `end`. The Reader goes down with the Store. */
  readonly outage: (port: Port, duration?: Duration.DurationInput) => Effect.Effect<Fault>
  /** Puts a service behind these faults. The kit's own ports already are. */
  readonly wrap: <P extends Port>(port: P, service: Ports[P]) => Ports[P]
  /** @internal When a call to this port was last struck. */
  readonly lastHitAt: (port: Port) => number
}

/** The service's tag. */
export class Faults extends Context.Tag("docflow/testing/Faults")<Faults, Service>() {}

type Call = Effect.Effect<unknown, unknown, unknown>

interface Rule {
  readonly strikes: (port: Port, method: string, args: ReadonlyArray<unknown>) => boolean
  readonly instead: (call: Call, port: Port) => Call
}

const chooser = <M extends Method>(wanted: M, { nth = 1, times = 1, when }: Which<M> = {}): Rule["strikes"] => {
  if (!Number.isInteger(nth) || nth < 1 || !(times >= 1)) throw new RangeError("nth and times count from 1")
  let seen = 0
  return (_port, method, args) =>
    method === wanted && (when?.(...(args as Args<M>)) ?? true) && ++seen >= nth && seen < nth + times
}

const guard = <P extends Port>(
  port: P,
  service: Ports[P],
  ruleFor: (...call: Parameters<Rule["strikes"]>) => Rule | undefined
): Ports[P] => {
  const members = Record.map({ ...service } as Record<string, unknown>, (member, name) => {
    const around = (result: unknown, args: ReadonlyArray<unknown>): unknown => {
      const rule = Effect.sync(() => ruleFor(port, `${port}.${name}`, args))
      if (Effect.isEffect(result)) return Effect.flatMap(rule, (met) => met?.instead(result, port) ?? result)
      if (!Predicate.hasProperty(result, Stream.StreamTypeId)) return result
      const stream = result as Stream.Stream<unknown, unknown>
      return Stream.flatMap(rule, (met) => met?.instead(Stream.runDrain(stream), port) ?? stream)
    }
    if (INFALLIBLE.some((known) => known === name)) return member
    return typeof member === "function"
      ? (...args: Array<unknown>) => around(member(...args), args)
      : around(member, [])
  })
  return members as unknown as Ports[P]
}

/** @internal */
export const make: Effect.Effect<Service> = Effect.map(Effect.clock, (clock) => {
  const rules = new Map<Rule, { hits: number }>()
  const lastHits = new Map<Port, number>()

  const add = (build: () => Rule): Effect.Effect<Fault> =>
    Effect.sync(() => {
      const [rule, count] = [build(), { hits: 0 }]
      rules.set(rule, count)
      return { hits: () => count.hits, end: Effect.sync(() => void rules.delete(rule)) }
    })
  const ruleFor: Parameters<typeof guard>[2] = (port, method, args) => {
    // Every rule counts the call, and the oldest that wants it strikes.
    const [first] = [...rules].filter(([{ strikes }]) => strikes(port, method, args))
    if (first === undefined) return undefined
    first[1].hits++
    lastHits.set(port, clock.unsafeCurrentTimeMillis())
    return first[0]
  }
  const failure = (port: Port, error?: unknown): Call => Effect.fail(error ?? DOWN[port]("A test injected this fault."))

  return {
    fail: (method, which) =>
      add(() => ({ strikes: chooser(method, which), instead: (_call, port) => failure(port, which?.error) })),
    loseReply: (method, which) =>
      add(() => ({
        strikes: chooser(method, which),
        instead: (call, port) => Effect.zipRight(Effect.either(call), failure(port, which?.error))
      })),
    kill: (method, which) =>
      add(() => ({
        strikes: chooser(method, which),
        instead: (call) => (which?.moment === "before" ? crash : Effect.zipRight(Effect.either(call), crash))
      })),
    outage: (down, duration = Duration.infinity) =>
      add(() => {
        const until = clock.unsafeCurrentTimeMillis() + Duration.toMillis(duration)
        return {
          strikes: (port) =>
            (port === down || (port === "Reader" && down === "Store")) && clock.unsafeCurrentTimeMillis() < until,
          instead: (_call, port) => failure(port)
        }
      }),
    wrap: (port, service) => guard(port, service, ruleFor),
    lastHitAt: (port) => lastHits.get(port) ?? Number.NEGATIVE_INFINITY
  }
})
