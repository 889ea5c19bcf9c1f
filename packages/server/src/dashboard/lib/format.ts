/** Numbers and times as an operator reads them. */
export const count = (value: number): string => value.toLocaleString("en")

export const counted = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? "" : "s"}`

export const sum = (values: ReadonlyArray<number>): number => values.reduce((total, each) => total + each, 0)

/** A code such as `worker_lost`, as words. */
export const words = (code: string): string => code.replaceAll("_", " ")

type Units = ReadonlyArray<readonly [name: string, size: number]>

const TIMES: Units = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
  ["ms", 1]
]
const SIZES: Units = [
  ["GB", 1e9],
  ["MB", 1e6],
  ["kB", 1000],
  ["B", 1]
]

const scaled = (units: Units, value: number, round: (amount: number) => number): string => {
  const [name, size] = units.find(([, size]) => value >= size) ?? units.at(-1) ?? ["", 1]
  return `${round(value / size)} ${name}`
}

const tidy = (amount: number): number => Number(amount.toFixed(amount < 10 ? 1 : 0))

export const duration = (ms: number): string => scaled(TIMES, Math.round(ms), tidy)

export const bytes = (size: number): string => scaled(SIZES, size, tidy)

export const relative = (iso: string): string => {
  const ahead = Date.parse(iso) - Date.now()
  if (Math.abs(ahead) < 1000) return "now"
  const span = scaled(TIMES, Math.abs(ahead), Math.floor)
  return ahead > 0 ? `in ${span}` : `${span} ago`
}

const formatter = (options: Intl.DateTimeFormatOptions): ((at: string | number) => string) => {
  const format = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options })
  return (at) => format.format(new Date(at))
}

/** The server's messages give times in ISO 8601. */
export const withLocalTimes = (text: string): string =>
  text.replace(/\d{4}-\d\d-\d\dT[\d:.]{12}Z/g, (iso) => (Number.isNaN(Date.parse(iso)) ? iso : moment(iso)))

/** A direction override would make "gpj.exe" read as "exe.jpg". */
export const unmasked = (text: string): string => text.replace(/[\u202D\u202E]/g, "\uFFFD")

export const compact = (json: unknown): string => (json == null ? "" : JSON.stringify(json).slice(0, 200))

export const minute = formatter({ timeStyle: "short" })
export const second = formatter({ timeStyle: "medium" })
export const dayAndMinute = formatter({ weekday: "short", hour: "2-digit", minute: "2-digit" })
export const moment = formatter({ dateStyle: "medium", timeStyle: "long" })
