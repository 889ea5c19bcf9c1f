/** The names that callers give. Plain JavaScript can pass anything as one. */
import type * as Effect from "effect/Effect"
import { Engine, type InvalidInput, Text } from "../../engine/index.js"

/** Bounded and in quotes, for a message. */
export const quoted = (name: string): string => JSON.stringify(Text.clean(String(name), 200))

export const checkTenant = (tenant: string | undefined): Effect.Effect<void, InvalidInput> =>
  Engine.checkStartOptions({ tenant })
