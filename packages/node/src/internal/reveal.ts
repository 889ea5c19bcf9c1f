import * as Redacted from "effect/Redacted"

export const reveal = (secret: Redacted.Redacted<string> | string): string =>
  typeof secret === "string" ? secret : Redacted.value(secret)
