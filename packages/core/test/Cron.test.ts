import { describe, expect, it } from "@effect/vitest"
import { Cron, Job } from "docflow"
import { Effect, Cron as EffectCron, FastCheck as fc, Schema } from "effect"
import * as Calendar from "../src/engine/internal/cron/calendar.js"

const job = Job.make("report", { args: Schema.Struct({ n: Schema.Int }), run: () => Effect.void })
const make = (expression: string, timeZone?: string) => Cron.make(job, { expression, timeZone, args: { n: 1 } })

const slots = (expression: string, timeZone: string, from: string, to: string) => {
  const { next } = make(expression, timeZone)
  const found: Array<number> = []
  for (let slot = next(new Date(Date.parse(from) - 1)); slot < new Date(to); slot = next(slot)) {
    if (slot.getTime() <= (found.at(-1) ?? 0)) throw new Error(`${slot.toISOString()} does not rise`)
    found.push(slot.getTime())
  }
  return found
}
const texts = (times: Array<number>) => times.map((time) => new Date(time).toISOString().slice(5, 16))

const HALF_HOUR = 1_800_000

/** The rule, followed the slow way: watch the zone's clocks, half an hour at a time. */
const watch = (timeZone: string, from: string, to: string) => {
  const format = new Intl.DateTimeFormat("sv", { timeZone, dateStyle: "short", timeStyle: "short" })
  const wallAt = (time: number) => Date.parse(`${format.format(time).replace(" ", "T")}Z`)
  const ticks: Array<{ time: number; reached: Array<string> }> = []
  let highest = wallAt(Date.parse(from) - HALF_HOUR)
  for (let time = Date.parse(from); time < Date.parse(to); time += HALF_HOUR) {
    const reached: Array<string> = []
    for (const wall = wallAt(time); highest < wall;) {
      highest += HALF_HOUR
      reached.push(new Date(highest).toISOString().slice(11, 16))
    }
    ticks.push({ time, reached })
  }
  return ticks
}

describe("a year of slots", () => {
  it.each([
    ["America/New_York", 2025],
    ["Europe/Berlin", 2025],
    ["Australia/Lord_Howe", 2025],
    ["Pacific/Apia", 2011]
  ])("in %s rises strictly, and follows the rule", (zone, year) => {
    const range = [`${year}-01-02T00:00Z`, `${year + 1}-01-02T00:00Z`] as const
    const ticks = watch(zone, ...range)
    const reaching = (wall: string) => ticks.filter(({ reached }) => reached.includes(wall)).map(({ time }) => time)
    expect(slots("30 1 * * *", zone, ...range)).toEqual(reaching("01:30"))
    expect(slots("30 2 * * *", zone, ...range)).toEqual(reaching("02:30"))
    const jumps = ticks.flatMap(({ reached }, index) => (reached.length === 1 ? [] : [index]))
    expect(jumps.length).toBeGreaterThan(1)
    for (const index of jumps) {
      const around = ticks.slice(index - 48, index + 48).map(({ time }) => time)
      const [from, to] = [around[0], around.at(-1) + 1].map((time) => new Date(time).toISOString())
      expect(slots("*/30 * * * *", zone, from, to)).toEqual(around)
    }
  })
})

describe("where the clocks jump", () => {
  it("runs the slots of a gap once, when it ends", () => {
    expect(texts(slots("15,45 2 * * *", "America/New_York", "2025-03-09", "2025-03-11"))).toEqual([
      "03-09T07:00",
      "03-10T06:15",
      "03-10T06:45"
    ])
    expect(texts(slots("0 12 * * *", "Pacific/Apia", "2011-12-29", "2011-12-31"))).toEqual([
      "12-29T22:00",
      "12-30T10:00",
      "12-30T22:00"
    ])
  })

  it("runs a fixed hour's slot in the first pass of a fold, even if asked during the second", () => {
    expect(texts(slots("30 1 * * *", "America/New_York", "2025-11-02", "2025-11-03"))).toEqual(["11-02T05:30"])
    expect(make("30 1 * * *", "America/New_York").next(new Date("2025-11-02T06:10Z"))).toEqual(
      new Date("2025-11-03T06:30Z")
    )
  })

  it.each(["30 * * * *", "30 0-23 * * *"])("runs %s through both passes of a fold", (expression) => {
    expect(texts(slots(expression, "America/New_York", "2025-11-02T05:00Z", "2025-11-02T08:00Z"))).toEqual([
      "11-02T05:30",
      "11-02T06:30",
      "11-02T07:30"
    ])
  })
})

describe("a calendar", () => {
  it("misses no date that the expression matches", () => {
    const field = (least: number, most: number) =>
      fc.oneof(
        fc.constantFrom("*", "*/2"),
        fc.uniqueArray(fc.integer({ min: least, max: most }), { minLength: 2, maxLength: 3 }).map(String)
      )
    const property = fc.property(field(1, 31), field(1, 12), field(0, 6), fc.nat(3000), (day, month, weekday, from) => {
      const expression = `0 0 ${day} ${month} ${weekday}`
      const cron = EffectCron.unsafeParse(expression, "+00:00")
      let expected = from + 1
      while (!EffectCron.match(cron, expected * 86_400_000)) expected++
      expect(make(expression).next(new Date(from * 86_400_000))).toEqual(new Date(expected * 86_400_000))
    })
    fc.assert(property, { seed: 1, numRuns: 500 })
  })

  it("finds the latest of years of missed slots", () => {
    const { latest } = Calendar.make({ expression: "*/10 * * * * *", timeZone: "Europe/Berlin" })
    expect(latest(0, Date.parse("2025-10-26T01:00:19Z"))).toBe(Date.parse("2025-10-26T01:00:10Z"))
    expect([latest(0, 9999), latest(0, 10_000), latest(0, 20_000)]).toEqual([undefined, 10_000, 20_000])
  })

  it("knows nicknames and leap days", () => {
    expect(make(" @Daily ", "Asia/Kolkata").next(new Date(0))).toEqual(new Date("1970-01-01T18:30Z"))
    expect(make("0 0 29 feb *").next(new Date("2025-01-01"))).toEqual(new Date("2028-02-29"))
  })
})

it("refuses a schedule that is not well defined", () => {
  expect(() => make("61 * * * *")).toThrow(/"61 \* \* \* \*" is not valid. Expected a value between 0 and 59/)
  expect(() => make("* * *")).toThrow(/is not valid/)
  expect(() => make("0 0 30 2 *")).toThrow(/matches no date/)
  expect(() => make("@daily", "Europe/Berlim")).toThrow(/no time zone "Europe\/Berlim"/)
  expect(() => Cron.make(job, { expression: "@daily", args: { n: 1.5 } })).toThrow(/does not fit its schema at n/)
  expect(() => Cron.make(job, { name: "a b", expression: "@daily", args: { n: 1 } })).toThrow(/schedule name/)
})
