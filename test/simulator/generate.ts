/** Makes a history from a seed. Each draws on only a few kinds of step, so that those few meet each other often. */
import { type Dice, makeDice } from "./dice.js"
import {
  DAY_MS,
  type History,
  type Mishap,
  type Point,
  type ProcessSpec,
  type Setup,
  SLOT_MS,
  type Step,
  type Upset,
  type When
} from "./history.js"
import { enqueue, featuresOf, rivalsOf, steer, type Wish } from "./jobSteps.js"
import { APPLIED_LATE, type Port, REPLY_LOST, SLOW } from "./ports/call.js"
import { faultsOf, PORTS } from "./ports/index.js"

interface Scene {
  readonly dice: Dice
  readonly setup: Setup
  readonly documents: ReadonlyArray<string>
  /** Runs of the user's own workflow. */
  readonly runs: ReadonlyArray<string>
}

type Kind = (scene: Scene) => Array<Step>

/** Shorter than a lease, longer than one, and longer than a stage's deadline. */
const SPANS_MS = [40, 700, 2900, 4200, 4200, 8000]

const anyone = ({ dice, setup }: Scene) => dice.pick(setup.processes).name

const portsOf = ({ documents, runs, setup }: Scene) =>
  PORTS.filter(
    ({ name }) => name === "store" || (name === "task" ? runs.length > 0 || setup.scan : documents.length > 0)
  )

const portNamed = (scene: Scene, name: string): Port => {
  const ports = portsOf(scene)
  return ports.find((port) => port.name === name) ?? (ports.at(-1) as Port)
}

const pointOn = (scene: Scene, port: Port, side: Point["side"], only?: string): Point => {
  const { dice, documents, runs } = scene
  const [call, often] = dice.pick(Object.entries(port.calls).filter(([name]) => name === (only ?? name)))
  const nth = 1 + Math.floor(dice.next() ** 1.5 * (often * (documents.length + runs.length) + 1))
  // Only its reply tells a claim from a poll.
  return { side, call: `${port.name}.${call === "claim" && side === "before" ? "poll" : call}`, nth }
}

const anyPoint = (scene: Scene): Point => {
  const side = scene.dice.pick(["before", "after"] as const)
  return scene.dice.odds(0.25)
    ? pointOn(scene, portNamed(scene, "store"), side, scene.dice.pick(["settle", "settle", "claim"]))
    : pointOn(scene, scene.dice.pick(portsOf(scene)), side)
}

const anyTime = ({ dice }: Scene): When => ({ atMs: dice.below(dice.pick([400, 1500, 1500, 5000])) })
const anyMoment = (scene: Scene): When => (scene.dice.odds(0.7) ? anyPoint(scene) : anyTime(scene))
const repeated = ({ dice }: Scene, point: Point): When =>
  dice.odds(0.35) ? { ...point, times: 2 + dice.below(3) } : point

const mishap =
  (what: Mishap["do"], spans: ReadonlyArray<number>): Kind =>
  (scene) => {
    const when = anyMoment(scene)
    const ms = scene.dice.pick(spans)
    return ["atMs" in when ? { when, do: what, process: anyone(scene), ms } : { when, do: what, ms }]
  }

const callFault =
  (name: string, calls?: ReadonlyArray<string>): Kind =>
  (scene) => {
    const port = portNamed(scene, name)
    const how = scene.dice.pick(faultsOf(port))
    const point = pointOn(scene, port, how === REPLY_LOST ? "after" : "before", calls && scene.dice.pick(calls))
    const takesTime = [SLOW, APPLIED_LATE].includes(how) || (how === REPLY_LOST && scene.dice.odds(0.3))
    if (takesTime) return [{ when: point, do: "fail", how, ms: scene.dice.pick([10, 60, 120, 700, 4200]) }]
    return [{ when: how === "hang" ? point : repeated(scene, point), do: "fail", how }]
  }

const upset =
  (...choices: ReadonlyArray<Upset>): Kind =>
  (scene) => [{ when: anyMoment(scene), ...scene.dice.pick(choices) }]

const command =
  (what: "cancel" | "retry"): Kind =>
  (scene) => {
    const subject = scene.dice.pick([...scene.documents, ...scene.runs])
    return [{ when: anyMoment(scene), do: what, by: anyone(scene), subject }]
  }

const upload =
  (what: "duplicate" | "replace"): Kind =>
  (scene) => {
    const { dice, documents, runs } = scene
    const common = { when: anyMoment(scene), by: anyone(scene) }
    if (documents.length === 0) return [{ ...common, do: "start", subject: dice.pick(runs) }]
    const subject = dice.pick(documents)
    const fresh = `${subject}${dice.below(1e6)}`
    if (what === "replace") return [{ ...common, do: "replace", subject, content: fresh }]
    const content = dice.odds(0.8) ? subject : fresh
    return [{ ...common, do: "submit", subject, content, keyed: true, declared: dice.odds(0.3) }]
  }

/** Two steps at one point, so that the second meets the first however the calls are ordered. */
const together =
  (first: Kind, second: Kind): Kind =>
  (scene) => {
    const steps = first(scene)
    return [...steps, ...second(scene).map((step) => ({ ...step, when: once(steps[0]?.when ?? step.when) }))]
  }

const once = (when: When): When => ("atMs" in when ? when : { side: when.side, call: when.call, nth: when.nth })

const crash = mishap("crash", [10, 300, 300, 4200])
const freeze = mishap("freeze", SPANS_MS)
const writeFault = callFault("store", ["settle", "settle", "claim", "commit"])

const onSettle = (scene: Scene) => pointOn(scene, portNamed(scene, "store"), "before", "settle")
const lateWrite: Kind = (scene) => [
  { when: onSettle(scene), do: "fail", how: APPLIED_LATE, ms: scene.dice.pick([10, 55, 700, 4200]) }
]

const KINDS: ReadonlyArray<Kind> = [
  crash,
  crash,
  (scene) => [{ when: { ...anyPoint(scene), times: 3 }, do: "crash", ms: 100 }],
  freeze,
  freeze,
  mishap("suspend", SPANS_MS),
  mishap("shut down", [10, 300, 2000]),
  mishap("cut off", SPANS_MS),
  mishap("move wall clock", [-3_600_000, -50, 5000, 3_600_000]),
  callFault("store"),
  writeFault,
  writeFault,
  callFault("store", ["rescue", "renewLease", "openLease", "closeLease"]),
  callFault("blobs"),
  callFault("converter"),
  callFault("converter"),
  callFault("converter"),
  callFault("receiver"),
  callFault("receiver"),
  callFault("task"),
  upset(...SPANS_MS.map((ms) => ({ do: "store outage", ms }) as const)),
  upset(...[-4000, -100, 2000, 4000, 3_600_000].map((ms) => ({ do: "move store clock", ms }) as const)),
  upset({ do: "damage input" }, { do: "lose input" }, { do: "damage artifact" }, { do: "leave foreign artifact" }),
  upset({ do: "start with other blobs" }, { do: "start with other database" }),
  command("cancel"),
  command("retry"),
  upload("duplicate"),
  upload("replace"),
  together(callFault("converter"), command("cancel")),
  together(callFault("receiver"), command("cancel")),
  together(callFault("converter"), freeze),
  together(callFault("converter"), mishap("cut off", SPANS_MS)),
  together(callFault("converter"), mishap("shut down", [10, 300])),
  together(writeFault, upload("replace")),
  lateWrite,
  together(lateWrite, crash),
  (scene) => [{ when: { ...onSettle(scene), times: 2 + scene.dice.below(3) }, do: "fail", how: "refused" }],
  together(crash, upset({ do: "damage artifact" }))
]

const setupOf = (dice: Dice, documents: boolean, runs: boolean): Setup => {
  const webhooks = dice.pick(["all", "all", "all", "first", "none"])
  const count = { worker: documents ? dice.pick([1, 2, 2, 3]) : 0, tasks: runs ? dice.pick([1, 2]) : 0 }
  const processes = Object.entries({ ...count, client: dice.pick([0, 0, 1]) })
    .flatMap(([role, n]) => Array.from({ length: n }, (_, i) => ({ name: `${role}${i + 1}`, role })))
    .map((spec, index) => ({ ...spec, webhook: webhooks === "all" || (webhooks === "first" && index === 0) }))
  return {
    processes: processes as Array<ProcessSpec>,
    installed: dice.odds(0.85),
    maxAttempts: dice.pick([1, 2, 2, 3]),
    concurrency: dice.pick([1, 4]),
    latencyMs: dice.pick([0, 4, 15, 40]),
    hints: dice.odds(0.8),
    stopEvents: dice.odds(0.5),
    timeSlice: dice.pick([2048, 2048, 2048, 61, 17]),
    twoLanes: dice.below(3) === 0
  }
}

const arrivals = (scene: Scene): Array<Step> => {
  const { dice, documents, runs } = scene
  const common = () => ({ when: { atMs: dice.below(dice.pick([1, 400])) }, by: anyone(scene) })
  return [
    ...documents.map((subject): Step => {
      const keyed = dice.odds(0.8)
      const content = dice.odds(0.015) ? `poison ${subject}` : keyed ? subject : `${subject} without a key`
      return { ...common(), do: "submit", subject, content, keyed }
    }),
    ...runs.map((subject): Step => ({ ...common(), do: "start", subject }))
  ]
}

/** Days pass just before workers first prune, and the history lasts until they have. */
const ageing = (dice: Dice): Array<Step> => [
  { when: { atMs: 29_990 }, do: "move store clock", ms: dice.pick([6, 8, 8, 4000]) * DAY_MS },
  { when: { atMs: 31_000 }, do: "move store clock", ms: 1 }
]

/** One of the first few attempts ends in this way, and perhaps those that follow it. */
const earlyTask =
  (...ways: ReadonlyArray<string>): Kind =>
  (scene) => [
    {
      when: repeated(scene, { side: "before", call: "task.run", nth: 1 + scene.dice.below(4) }),
      do: "fail",
      how: scene.dice.pick(ways)
    }
  ]

const JOB_KINDS: ReadonlyArray<Kind> = [
  crash,
  (scene) => [{ when: { ...anyPoint(scene), times: 3 }, do: "crash", ms: 100 }],
  freeze,
  mishap("suspend", SPANS_MS),
  mishap("shut down", [10, 300, 2000]),
  mishap("cut off", SPANS_MS),
  callFault("store"),
  writeFault,
  callFault("store", ["commit"]),
  lateWrite,
  together(lateWrite, crash),
  upset(...SPANS_MS.map((ms) => ({ do: "store outage", ms }) as const)),
  upset(...[-4000, -100, 2000, 4000, 3_600_000].map((ms) => ({ do: "move store clock", ms }) as const)),
  callFault("task"),
  earlyTask("task_hold_queue", "task_hold_tenant"),
  command("cancel"),
  command("retry"),
  together(callFault("task"), command("cancel"))
]

const jobHistory = (seed: number): History => {
  const dice = makeDice(seed, "jobs")
  const features = featuresOf(dice)
  const workers = features.cron ? dice.pick([2, 3]) : dice.pick([1, 2, 2])
  const processes = Array.from(
    { length: workers },
    (_, i) => ({ name: `jobs${i + 1}`, role: "jobs", webhook: false }) as const
  )
  const setup = { ...setupOf(dice, false, false), processes, installed: true, cron: features.cron }
  const subjects = ["p", "q"].slice(0, dice.pick([1, 2, 2]))
  const scene = { dice, setup, documents: [], runs: subjects.map((subject) => `${subject}1`) }
  const at = (when: When, wish: Wish): Step => ({ ...wish, when, by: anyone(scene) })
  const some = (most: number, make: () => Array<Step>) => Array.from({ length: 1 + dice.below(most) }, make).flat()
  const kinds = Array.from({ length: 1 + dice.below(3) }, () => dice.pick(JOB_KINDS))
  const wishes = subjects.map((subject) => enqueue(dice, features, subject))
  const steps = [
    ...wishes.map((wish, index) => at({ atMs: 60 + dice.below(1 + index * 400) }, wish)),
    ...some(4, () => dice.pick(kinds)(scene)),
    ...some(2, () => earlyTask("task_retry", "task_bad_environment", "task_bad_environment", "task_hold_tenant")(scene))
  ]
  if (features.steering) steps.push(at({ atMs: 0 }, steer(dice)), ...some(2, () => [at(anyMoment(scene), steer(dice))]))
  if (features.fanOut) steps.push(...some(2, () => command("retry")(scene)))
  for (const wish of features.unique ? wishes : []) {
    const atMs = 100 + dice.below(900)
    const retry: Wish = { do: "retry", subject: `${wish.subject}1` }
    steps.push(
      at({ atMs }, rivalsOf(wish, `rival ${wish.subject}`)),
      at({ atMs: atMs + dice.pick([0, 5, 200]) }, retry)
    )
  }
  // Skewed clocks, and a last step that lets a few slots pass.
  for (const [index, { name }] of features.cron ? processes.entries() : []) {
    steps.push({
      when: { atMs: 1 + index * 2 * SLOT_MS },
      do: "move wall clock",
      process: name,
      ms: dice.pick([-3_600_000, -700, 900, 5000])
    })
  }
  if (!features.cron && dice.odds(0.1)) {
    steps.push(...ageing(dice), at({ atMs: 29_900 + dice.below(200) }, enqueue(dice, features, "s")))
  }
  return { seed, setup, steps }
}

const documentHistory = (seed: number): History => {
  const dice = makeDice(seed, "history")
  const own = dice.odds(0.12)
  const documents = ["a", "b", "c"].slice(0, own ? dice.pick([0, 0, 1]) : dice.pick([1, 1, 2, 2, 3]))
  const runs = ["x", "y"].slice(0, own ? dice.pick([1, 2]) : 0)
  const extras = makeDice(seed, "extras")
  const setup = { ...setupOf(dice, documents.length > 0, own), scan: documents.length > 0 && extras.odds(0.06) }
  const scene = { dice, documents, runs, setup }
  const kinds = Array.from({ length: 2 + dice.below(4) }, () => dice.pick(KINDS))
  if (own) kinds.push(callFault("task"))
  const steps = Array.from({ length: 2 + dice.below(7) }, () => dice.pick(kinds)(scene))
  if (setup.scan) steps.push(earlyTask("task_bad_input", "task_bad_input", "task_retry", "task_bad_environment")(scene))
  if (extras.odds(0.01)) steps.push(ageing(extras))
  return { seed, setup, steps: [...arrivals(scene), ...steps.flat()] }
}

/** A replace commits late in a history, where few faults of a commit fall, so some histories aim lost replies at it. */
const withLostReplace = (history: History): History => {
  const dice = makeDice(history.seed, "lost replace")
  if (!history.steps.some((step) => step.do === "replace") || !dice.odds(0.2)) return history
  const when = { side: "after", call: "store.commit", nth: 2 + dice.below(3), times: 3 } as const
  return { ...history, steps: [...history.steps, { when, do: "fail", how: REPLY_LOST }] }
}

/** As `process` gathers, or for longer than a worker's grace. */
const withGathering = (history: History): History => {
  const dice = makeDice(history.seed, "gathering")
  return dice.odds(0.2) ? { ...history, setup: { ...history.setup, gatherMs: dice.pick([100, 700]) } } : history
}

export const generate = (seed: number): History =>
  withGathering(seed % 5 === 0 ? jobHistory(seed) : withLostReplace(documentHistory(seed)))
