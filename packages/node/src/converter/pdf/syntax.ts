/** Parses PDF objects, as far as finding one stream takes. A name is its text, slash included; strings are skipped. */

export class Reference {
  constructor(readonly id: number) {}
}

export type Dictionary = Map<Value, Value>
export type Value = number | string | Reference | Array<Value> | Dictionary

export interface Cursor {
  /** Bytes as Latin-1. */
  readonly text: string
  at: number
}

const TOKEN =
  /(?:[\s\0]|%[^\r\n]*[\r\n])*(?:(\d+)\s+\d+\s+R\b|(<<|>>|[[\](]|<[^<>]*>|\/[^\s\0()<>[\]/%]*|[^\s\0()<>[\]/%]+))/y

const skipString = (cursor: Cursor): string => {
  for (let depth = 1; depth > 0 && cursor.at < cursor.text.length; cursor.at++) {
    const character = cursor.text[cursor.at]
    if (character === "\\") cursor.at++
    else if (character === "(") depth++
    else if (character === ")") depth--
  }
  return ""
}

const valuesUntil = (cursor: Cursor, end: string): Array<Value> => {
  const values: Array<Value> = []
  for (let value = next(cursor); value !== end; value = next(cursor)) values.push(value)
  return values
}

/** The next object or keyword. Throws at the end of the text. */
export const next = (cursor: Cursor): Value => {
  TOKEN.lastIndex = cursor.at
  const [, id, token] = TOKEN.exec(cursor.text) ?? []
  cursor.at = TOKEN.lastIndex
  if (id !== undefined) return new Reference(Number(id))
  if (token === undefined) throw new SyntaxError("expected an object")
  if (token === "(") return skipString(cursor)
  if (token === "[") return valuesUntil(cursor, "]")
  if (token !== "<<") return /^\d+$/.test(token) ? Number(token) : token

  const dictionary: Dictionary = new Map()
  for (let key = next(cursor); key !== ">>"; key = next(cursor)) dictionary.set(key, next(cursor))
  return dictionary
}

export const asNumber = (value: Value | undefined): number => {
  if (typeof value !== "number") throw new SyntaxError("expected a number")
  return value
}

export const asDictionary = (value: Value | undefined): Dictionary => {
  if (!(value instanceof Map)) throw new SyntaxError("expected a dictionary")
  return value
}

/** PDF lets a single value stand for an array of one. */
export const asArray = (value: Value | undefined): Array<Value> => (value === undefined ? [] : [value].flat())
