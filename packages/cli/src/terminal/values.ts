/** Readers for the values that several commands take. Each gives undefined for text that it does not understand. */

const UNIT_MS: Readonly<Record<string, number>> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 }

export const A_TIME = "a time such as 30s, 20m, 2h or 7d"

export const milliseconds = (text: string): number | undefined => {
  const [, amount, unit = ""] = /^(\d{1,6}(?:\.\d+)?)([a-z])$/.exec(text) ?? []
  return UNIT_MS[unit] && Math.round(Number(amount) * UNIT_MS[unit])
}

/** The reverse of `milliseconds`, in the largest unit that divides it. */
export const timeText = (ms: number): string => {
  const [unit, size] = Object.entries(UNIT_MS).findLast(([, each]) => ms % each === 0) ?? ["s", 1000]
  return `${ms / size}${unit}`
}

export const A_MOMENT = "a time ago such as 20m or 7d, a date such as 2026-03-01, or a time such as 2026-03-01T14:30Z"

/** Like the times that commands print, one with no offset is in UTC. */
export const moment = (text: string): Date | undefined => {
  const ago = milliseconds(text)
  if (ago !== undefined) return new Date(Date.now() - ago)
  const [, day, time = "T00:00", offset = "Z"] = /^(\d{4}-\d\d-\d\d)(?:(T[\d:.]+)(Z|[+-]\d\d:\d\d)?)?$/.exec(text) ?? []
  const date = new Date(`${day}${time}${offset}`)
  // A day past its month's end would roll over.
  return day && !Number.isNaN(date.getTime()) && new Date(day).toISOString().startsWith(day) ? date : undefined
}

export const A_COUNT = "a whole number above 0"

export const positive = (text: string): number | undefined => (/^0*[1-9]\d*$/.test(text) ? Number(text) : undefined)
