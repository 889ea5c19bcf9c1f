/** One log record as one line: words and key=value pairs for a person, or JSON. */
import * as Cause from "effect/Cause"
import * as Inspectable from "effect/Inspectable"
import type * as Logger from "effect/Logger"
import * as Predicate from "effect/Predicate"
import * as Text from "./text.js"

const URL_CREDENTIALS = /(?<=:\/\/)[^\s:/]*:\S*@/g

export const withoutCredentials = (text: string): string => text.replace(URL_CREDENTIALS, "***@")

const scalar = (value: unknown): Text.Fields[string] =>
  Predicate.isNumber(value) || Predicate.isBoolean(value) ? value : words(value)

const words = (value: unknown): string =>
  withoutCredentials(value instanceof Error ? String(value) : Inspectable.toStringUnknown(value, 0))

export const logLine = (record: Logger.Logger.Options<unknown>, json: boolean): string => {
  const { annotations, cause, date, logLevel } = record
  const level = logLevel.label.toLowerCase()
  const message = [record.message, Cause.isEmpty(cause) ? [] : [Cause.squash(cause)]].flat().map(words).join(" ")
  const sorted = [...annotations].sort(([a], [b]) => (a < b ? -1 : 1))
  const fields = Object.fromEntries(sorted.map(([name, value]) => [name, scalar(value)]))
  if (json) return Text.json({ ...fields, time: date.toISOString(), level, message })
  return `${level}: ${message} ${Text.pairs(fields)}`.trimEnd()
}
