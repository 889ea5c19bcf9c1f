/** The service as one principal may use it. */
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Stream from "effect/Stream"
import { Forbidden, has, type Principal } from "../Access.js"
import type { Operator, Service } from "../Docflow.js"
import { PERMISSIONS } from "./permissions.js"
import type { Rule } from "./permissionTypes.js"

interface Table {
  readonly [name: string]: Rule | Table
}

type Members = Readonly<Record<string, unknown>>

interface Guard {
  readonly principal: Principal
  /** Why every call is refused, if it is. */
  readonly barred: string | undefined
  /** Fails once the principal's token is revoked. */
  readonly revoked: Effect.Effect<never, unknown> | undefined
}

const isRule = (entry: Rule | Table): entry is Rule => typeof entry.role === "string"

const objection = ({ barred, principal }: Guard, { role }: Rule, inReach: boolean): string | undefined => {
  if (!has(principal, role)) return `This needs the role ${role}, and the token has ${principal.roles.join(" and ")}.`
  return barred ?? (inReach ? undefined : "This concerns the whole installation, so it is not for a tenant's token.")
}

/** A call's results as the principal may see them. A stream of them ends with the principal's token. */
const shown = (
  { principal, revoked }: Guard,
  { toNonReader = identity, toTenant = identity }: Rule,
  call: unknown
): unknown => {
  const conceal = (result: unknown): unknown => {
    const readable = has(principal, "read") ? result : toNonReader(result as never)
    return principal.tenant === undefined ? readable : toTenant(readable as never)
  }
  if (Effect.isEffect(call)) return Effect.map(call, conceal)
  const results = Stream.map(call as Stream.Stream<unknown, unknown>, conceal)
  return revoked === undefined ? results : Stream.interruptWhen(results, revoked)
}

/** `whole` is the service's own member, and `own` the same within the principal's tenant, if it has one there. */
const guardMember = (guard: Guard, rule: Rule, whole: unknown, own: unknown): unknown => {
  const message = objection(guard, rule, own !== undefined)
  if (message !== undefined) {
    // An Effect serves where a Stream is expected too.
    const refusal = Effect.failSync(() => new Forbidden({ message }))
    return typeof whole === "function" ? () => refusal : refusal
  }
  if (typeof own !== "function") return shown(guard, rule, own)
  return (...args: Array<object | undefined>) => {
    const at = Number(rule.author)
    if (rule.author !== undefined) args[at] = { ...args[at], actor: guard.principal.name }
    return shown(guard, rule, own(...args))
  }
}

const guardAll = (guard: Guard, table: Table, whole: Members, own: Members | undefined): Members =>
  Object.fromEntries(
    Object.entries(table).map(([name, entry]) => {
      const guarded = isRule(entry)
        ? guardMember(guard, entry, whole[name], own?.[name])
        : guardAll(guard, entry, whole[name] as Members, own?.[name] as Members | undefined)
      return [name, guarded]
    })
  )

const allowedIn = (guard: Guard, table: Table, own: Members | undefined): Array<string> =>
  Object.entries(table).flatMap(([name, entry]) => {
    if (isRule(entry)) return objection(guard, entry, own?.[name] !== undefined) ? [] : [name]
    return allowedIn(guard, entry, own?.[name] as Members | undefined).map((inner) => `${name}.${inner}`)
  })

/** `tenant` is the principal's own, or one to which a principal with none has narrowed its calls. */
export const actingAs = (
  service: Service,
  principal: Principal,
  tenant = principal.tenant,
  barred?: string
): Operator => {
  const { token } = principal
  const own = tenant === undefined ? service : service.forTenant(tenant)
  const guard = { principal, barred, revoked: token === undefined ? undefined : service.tokens.watch(token) }
  const forTenant = (wanted: string): Operator =>
    tenant === undefined
      ? actingAs(service, principal, wanted ?? "")
      : actingAs(service, principal, tenant, wanted === tenant ? barred : "The token belongs to another tenant.")
  const may = allowedIn(guard, PERMISSIONS, { ...own })
  const calls = guardAll(guard, PERMISSIONS, { ...service }, { ...own })
  return { ...calls, principal, may, forTenant } as unknown as Operator
}
