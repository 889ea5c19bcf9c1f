/** What applications and operators do in a history of jobs. Each history draws on only some of the features. */
import type { Dice } from "./dice.js"
import { type Order, QUEUE, type Request, type Steering } from "./history.js"

export interface Features {
  readonly fanOut: boolean
  readonly unique: boolean
  readonly steering: boolean
  readonly cron: boolean
}

type Unsigned<R> = R extends unknown ? Omit<R, "by"> : never
export type Wish = Unsigned<Request>

export const featuresOf = (dice: Dice): Features => ({
  fanOut: dice.odds(0.45),
  unique: dice.odds(0.35),
  steering: dice.odds(0.5),
  cron: dice.odds(0.15)
})

const orderOf = (dice: Dice, name: string, items: number | undefined, unique: boolean): Order => ({
  name,
  ...(items !== undefined && { items }),
  ...(dice.odds(0.4) && { priority: dice.pick([-3, 2, 5]) }),
  ...(dice.odds(0.2) && { delay: dice.pick([30, 400, 1500]) }),
  ...(dice.odds(unique ? 0.15 : 0.6) && { tenant: dice.pick(["north", "south"]) }),
  ...(unique && { unique: dice.pick(["freed by failures", "freed by failures", "kept by failures"] as const) })
})

/** The orders are named `subject` and a number from 1. */
export const enqueue = (dice: Dice, features: Features, subject: string): Wish => {
  const isBatch = features.fanOut && dice.odds(0.6)
  const orders = Array.from({ length: isBatch ? 1 : dice.pick([1, 1, 2, 3]) }, (_, index) =>
    orderOf(dice, `${subject}${index + 1}`, isBatch ? dice.below(5) : undefined, !isBatch && features.unique)
  )
  return { do: "enqueue", subject, orders }
}

/** A job with the key of each of these, which waits long enough to be met. */
export const rivalsOf = (wish: Wish, subject: string): Wish => ({
  do: "enqueue",
  subject,
  orders: ("orders" in wish ? wish.orders : []).map((order, index) => ({
    ...order,
    name: `${subject}${index + 1}`,
    delay: 400
  }))
})

export const steer = (dice: Dice): Wish => {
  const count = dice.pick([1, 1, 2])
  const rate = { count, per: dice.pick([100, 700]) }
  const steering = dice.pick<Steering>([
    "pause",
    "pause",
    "resume",
    { scale: count },
    { scale: dice.pick([1, null]) },
    { limits: { concurrency: count } },
    { limits: { rate } },
    { limits: { tenantConcurrency: count } },
    { limits: { tenantRate: rate } },
    { limits: { concurrency: 2, tenantConcurrency: 1, rate, fair: true } },
    { limits: { concurrency: null, rate: null, fair: true } }
  ])
  return { do: "steer", subject: QUEUE, steering }
}
