// A real clock that starts in the past and can skip ahead, so that an hour of history takes seconds to make.
import { setImmediate } from "node:timers/promises"
import { Clock, Duration, Effect } from "effect"

const STEP_MS = 1000

export function makeClock(behindMs) {
  const sleepers = new Set()
  let behind = behindMs
  const now = () => Date.now() - behind
  const nanos = () => process.hrtime.bigint() - BigInt(behind) * 1_000_000n
  const wake = () => {
    for (const sleeper of [...sleepers])
      if (sleeper.at <= now() && sleepers.delete(sleeper)) sleeper.resume(Effect.void)
  }
  setInterval(wake, 10).unref()

  const clock = {
    [Clock.ClockTypeId]: Clock.ClockTypeId,
    unsafeCurrentTimeMillis: now,
    unsafeCurrentTimeNanos: nanos,
    currentTimeMillis: Effect.sync(now),
    currentTimeNanos: Effect.sync(nanos),
    sleep: (duration) =>
      Effect.async((resume) => {
        const sleeper = { at: now() + Duration.toMillis(duration), resume }
        sleepers.add(sleeper)
        return Effect.sync(() => sleepers.delete(sleeper))
      })
  }

  /** In steps, between which workers renew their leases. */
  const skip = (ms) =>
    Effect.promise(async () => {
      for (let left = ms; left > 0; left -= STEP_MS) {
        behind -= STEP_MS
        wake()
        await setImmediate()
      }
    })
  return { clock, skip }
}
