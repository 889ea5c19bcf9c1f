/** Bearer tokens. The store keeps only a hash of each. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { sha256 } from "../documents/internal/digests.js"
import { checkTenant, quoted } from "../documents/internal/names.js"
import { removalOf } from "../documents/internal/records.js"
import { iso } from "../documents/internal/time.js"
import {
  Engine,
  type Event,
  InvalidInput,
  type Model,
  NotAllowed,
  NotFound,
  type Reader,
  type Store,
  Text
} from "../engine/index.js"
import { Forbidden, type Principal, Role, Unauthorized } from "./Access.js"
import * as Audit from "./Audit.js"
import type { Scope } from "./internal/scope.js"
import { randomHex, sign } from "./internal/signatures.js"

/** @internal The kind of a token's record, whose key is its name. */
export const TOKEN = "token"

const MAX_NAME_LENGTH = 100
const REVOCATION_POLL = "1 second"
const FORM = /^dft_([0-9a-z]{1,64})_[0-9a-f]{64}$/

const Grant = { roles: Schema.NonEmptyArray(Role), tenant: Schema.optional(Schema.String), createdAt: Schema.String }
const Body = Schema.Struct({ ...Grant, hash: Schema.String })

/** A token, without its secret. */
export const Token = Schema.Struct({ id: Schema.String, name: Schema.String, ...Grant })
export type Token = typeof Token.Type

/** For `create`. */
export interface Request extends Event.Author {
  /** No two tokens share one. At most 100 characters. */
  readonly name: string
  readonly roles: ReadonlyArray<Role>
  readonly tenant?: string | undefined
}

/** What `create` gives. */
export interface Created extends Token {
  /** Shown only here. */
  readonly secret: Redacted.Redacted<string>
}

/** The `tokens` of `Operations` and `Docflow`. */
export interface Service {
  readonly create: (request: Request) => Effect.Effect<Created, InvalidInput | NotAllowed | Store.StoreError>
  /** Oldest first. */
  readonly list: Effect.Effect<ReadonlyArray<Token>, Store.StoreError>
  /** Its next request is refused, and its open streams end within a second. The name is free again. */
  readonly revoke: (name: string, by?: Event.Author) => Effect.Effect<Token, NotFound | Store.StoreError>
  readonly authenticate: (
    secret: Redacted.Redacted<string>
  ) => Effect.Effect<Principal, Unauthorized | Store.StoreError>
  /** @internal A signature that stands in for a token, for the upload session with this id. Every process accepts it. */
  readonly sign: (upload: string) => Effect.Effect<string, Store.StoreError>
  /** @internal */
  readonly verify: (upload: string, signature: string) => Effect.Effect<void, Forbidden | Store.StoreError>
  /** @internal Fails once the token with this id has been revoked. */
  readonly watch: (id: string) => Effect.Effect<never, Unauthorized | Store.StoreError>
}

/** A token has 256 random bits, so a slow hash would add nothing. */
const hashOf = (secret: Redacted.Redacted<string>): Effect.Effect<string> => sha256(Redacted.value(secret))

const equalInConstantTime = (a: string, b: string): boolean => {
  let difference = a.length ^ b.length
  for (let index = 0; index < a.length; index++) difference |= a.charCodeAt(index) ^ b.charCodeAt(index)
  return difference === 0
}

/** @internal In a time that does not depend on where they differ. */
export const same = (a: Redacted.Redacted<string>, b: Redacted.Redacted<string>): Effect.Effect<boolean> =>
  Effect.zipWith(hashOf(a), hashOf(b), equalInConstantTime)

const decodeBody = Schema.decodeUnknownSync(Body)
const areRoles = Schema.is(Grant.roles)

/** @internal */
export const tokenOf = ({ body, id, key = id }: Model.StoredRecord): Token => {
  const { createdAt, roles, tenant } = decodeBody(body)
  return { id, name: key, roles, tenant, createdAt }
}

const unauthorized = (): Unauthorized =>
  new Unauthorized({ message: 'The token is unknown, or has been revoked. "docflow tokens create" makes one.' })

type Find = (
  filter: Omit<Reader.RecordFilter, "kind">
) => Effect.Effect<Model.StoredRecord | undefined, Store.StoreError>

const makeCreate = (engine: Engine.Service, reader: Reader.Service, find: Find): Service["create"] =>
  Effect.fnUntraced(function* ({ actor, message, name, roles, tenant }) {
    yield* Engine.checkText("token's name", name ?? "", MAX_NAME_LENGTH)
    yield* checkTenant(tenant)
    if (!areRoles(roles)) {
      return yield* new InvalidInput({ message: `A token has one or more of the roles ${Role.literals.join(", ")}.` })
    }
    const id = engine.newId()
    const secret = Redacted.make(`dft_${id}_${randomHex()}`)
    // The tenant is in the body, since a key is unique only within its record's tenant.
    const body = { roles, tenant, createdAt: iso(yield* reader.now), hash: yield* hashOf(secret) }
    const record = { kind: TOKEN, id, revision: 1, key: name, body }
    const value = { ...tokenOf(record), secret }
    const deed = { actor, message, action: "tokens create", target: name, tenant, details: { roles: roles.join() } }
    return yield* Audit.transact(engine, deed, () =>
      Effect.flatMap(find({ key: { key: name } }), (holder): Effect.Effect<Engine.Proposal<Created>, NotAllowed> => {
        if (holder === undefined) return Effect.succeed({ change: { record, runs: [] }, value })
        const message = `There is a token ${JSON.stringify(name)} already. Revoke it, or use another name.`
        return holder.id === id ? Effect.succeed({ value }) : new NotAllowed({ message })
      })
    )
  })

/** @internal */
export const make = ({ engine, reader }: Scope): Service => {
  const find: Find = (filter) => Effect.map(reader.records({ kind: TOKEN, ...filter }), ([record]) => record)

  return {
    create: makeCreate(engine, reader, find),
    list: Effect.suspend(() => Effect.map(reader.records({ kind: TOKEN }), (records) => records.map(tokenOf))),
    revoke: Effect.fnUntraced(function* (name, by) {
      const stored = Text.isClean(name, MAX_NAME_LENGTH) ? yield* find({ key: { key: name } }) : undefined
      if (stored === undefined) {
        const message = `There is no token ${quoted(name)}. "docflow tokens" lists them.`
        return yield* new NotFound({ message })
      }
      const value = tokenOf(stored)
      const change = removalOf(stored)
      const deed = { ...by, action: "tokens revoke", target: name, tenant: value.tenant }
      // A token is never rewritten, so a conflict means that it has gone.
      return yield* Audit.transact(engine, deed, (again) => Effect.succeed(again ? { value } : { change, value }))
    }),
    authenticate: Effect.fnUntraced(function* (secret) {
      const [, id] = FORM.exec(Redacted.value(secret)) ?? []
      const stored = id === undefined ? undefined : yield* find({ id })
      if (!stored || !equalInConstantTime(yield* hashOf(secret), decodeBody(stored.body).hash)) {
        return yield* unauthorized()
      }
      const { name, roles, tenant } = tokenOf(stored)
      return { name, roles, tenant, token: id }
    }),
    sign: (upload) => sign(engine, reader, upload),
    verify: (upload, signature) =>
      Effect.flatMap(sign(engine, reader, upload), (right) =>
        equalInConstantTime(right, signature)
          ? Effect.void
          : new Forbidden({ message: "The URL's signature is wrong." })
      ),
    watch: (id) =>
      Effect.suspend(() => find({ id })).pipe(
        Effect.repeat({ schedule: Schedule.spaced(REVOCATION_POLL), until: (stored) => stored === undefined }),
        Effect.flatMap(() => Effect.fail(unauthorized()))
      )
  }
}
