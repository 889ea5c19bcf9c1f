/** Plain JavaScript has no compiler to notice a misspelt option. Passing over a `tenant` or a `dryRun` would widen the call. */
import { InvalidInput } from "docflow"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"

/** What is wrong with some options, if anything. `within` is the option that holds them. */
export type Check = (given: unknown, within?: string) => InvalidInput | undefined

type Complete<Options, Name> = [keyof NonNullable<Options>] extends [Name] ? unknown : never

/** It compiles only if `names` are all those of `Options`. */
export const only =
  <Options>() =>
  <const Name extends keyof NonNullable<Options> & string>(
    names: ReadonlyArray<Name> & Complete<Options, Name>,
    inner: { readonly [K in NoInfer<Name>]?: Check } = {}
  ): Check =>
  (given, within) => {
    if (given === undefined) return undefined
    const refuse = (fault: string): InvalidInput => new InvalidInput({ message: `${fault} Use: ${names.join(", ")}.` })
    if (!Predicate.isRecord(given) || Predicate.isPromiseLike(given)) {
      return refuse(within ? `The option ${within} must be an object.` : "The options must be an object.")
    }
    for (const name of Object.keys(given) as Array<Name>) {
      const path = within ? `${within}.${name}` : name
      const fault = names.includes(name)
        ? inner[name]?.(given[name] ?? undefined, path)
        : refuse(`There is no option ${JSON.stringify(path)}.`)
      if (fault) return fault
    }
    return undefined
  }

/** For a definition, which throws. */
export const checked = <Options>(check: Check, options: Options): Options => {
  const fault = check(options)
  if (fault) throw fault
  return options
}

/** For each method, a check of its arguments. */
export type Rules<Service> = {
  readonly [K in keyof Service]?: Service[K] extends (...args: never) => unknown
    ? ReadonlyArray<Check | undefined>
    : Rules<Service[K]>
}

type Members = Readonly<Record<string, unknown>>

/** A refusal is an Effect, which serves where a Stream is expected too. */
export const strict = <Service extends object>(service: Service, rules: Rules<NoInfer<Service>>): Service => ({
  ...service,
  ...Record.map(rules as Members, (rule, name) => {
    const member = (service as Members)[name]
    if (typeof member !== "function") return strict(member as object, rule as object)
    return (...args: Array<unknown>): unknown => {
      const fault = (rule as Array<Check | undefined>).map((check, at) => check?.(args[at])).find(Boolean)
      return fault ? Effect.fail(fault) : member(...args)
    }
  })
})
