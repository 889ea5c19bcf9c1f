/** Makes a failing history as short and plain as it can be while it still breaks the same guarantee. */
import { describeHistory, type History, type Setup, type Step } from "./history.js"
import { simulate } from "./simulate.js"

const PLAIN: Partial<Setup> = {
  installed: true,
  latencyMs: 0,
  timeSlice: 2048,
  hints: true,
  stopEvents: false,
  concurrency: 4,
  gatherMs: undefined
}

const without = <A>(list: ReadonlyArray<A>, index: number) => list.filter((_, other) => other !== index)

/** A process can go if another does its work. */
const simplerSetups = (setup: Setup): Array<Setup> => {
  const { processes } = setup
  const spare = processes.map(
    ({ role, webhook }, index) =>
      (role === "client" && index > 0) ||
      processes.some((other, at) => at < index && other.role === role && (other.webhook || !webhook))
  )
  return [
    ...processes.flatMap((_, index) => (spare[index] ? [{ ...setup, processes: without(processes, index) }] : [])),
    ...Object.entries(PLAIN).flatMap(([name, value]) =>
      setup[name as keyof Setup] === value ? [] : [{ ...setup, [name]: value }]
    )
  ]
}

const simplerSteps = (step: Step): Array<Step> => {
  const { when } = step
  if ("atMs" in when) return when.atMs > 0 ? [{ ...step, when: { atMs: 0 } }] : []
  const { times, ...point } = when
  const earlier = Array.from({ length: when.nth - 1 }, (_, index) => ({ ...when, nth: index + 1 }))
  const fewer = times ? [times > 2 ? { ...point, times: times - 1 } : point] : []
  return [...fewer, ...earlier].map((simpler) => ({ ...step, when: simpler }))
}

function* candidates(history: History): Generator<History> {
  const { setup, steps } = history
  for (const index of steps.keys()) yield { ...history, steps: without(steps, index) }
  for (const simpler of simplerSetups(setup)) yield { ...history, setup: simpler }
  for (const [index, step] of steps.entries()) {
    for (const simpler of simplerSteps(step)) yield { ...history, steps: steps.with(index, simpler) }
  }
}

export const shrink = (history: History): History => {
  const guarantee = simulate(history).violation?.guarantee
  if (guarantee === undefined) return history
  for (const candidate of candidates(history)) {
    if (simulate(candidate).violation?.guarantee === guarantee) return shrink(candidate)
  }
  return history
}

/** The history, all that happened in it, and the verdict. */
export const explain = (history: History): string => {
  const { trace = [], violation } = simulate(history, { trace: true })
  const verdict = violation
    ? `Broken at ${violation.atMs} ms: ${violation.guarantee}. ${violation.message}`
    : "All held."
  return [describeHistory(history), "", ...trace, "", verdict].join("\n")
}
