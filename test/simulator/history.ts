/** A history is plain data: an installation, and what befalls it. Any step can be left out, which is how it shrinks. */
import type { Queues } from "docflow"

export const LEASE_MS = 3000
export const DEADLINE_MS = 7000
export const SNOOZE_MS = 1200
export const MAX_SNOOZE_MS = 3000
export const SLOT_MS = 2000
export const DAY_MS = 86_400_000
/** The one queue in a history of jobs. */
export const QUEUE = "work"

export interface ProcessSpec {
  readonly name: string
  /** A `worker` serves documents, `tasks` a user's own graph, and `jobs` the rest. Any process can take requests. */
  readonly role: "worker" | "tasks" | "jobs" | "client"
  readonly webhook: boolean
}

export interface Setup {
  readonly processes: ReadonlyArray<ProcessSpec>
  /** Whether the database and the blobs have been used together before. */
  readonly installed: boolean
  readonly maxAttempts: number
  /** Jobs at a time in each queue. */
  readonly concurrency: number
  /** The longest that a request or a reply travels. */
  readonly latencyMs: number
  /** Whether hints reach other processes. */
  readonly hints: boolean
  /** Whether the receiver has asked to hear of rejections, failures and cancels. */
  readonly stopEvents: boolean
  /** A fiber gives way after this many operations. */
  readonly timeSlice: number
  /** Workers take a single claim for a flood, and so use both lanes. */
  readonly twoLanes?: boolean
  /** How long a worker may hold a commit back, for others to share it. */
  readonly gatherMs?: number
  /** Whether documents have a custom stage before validate. */
  readonly scan?: boolean
  /** Whether the workers of jobs have a schedule. */
  readonly cron?: boolean
}

/** A history of jobs has no documents. */
export const hasJobs = ({ processes }: Setup) => processes.some(({ role }) => role === "jobs")

/** One job to start or, with `items`, one fan-out. It is also that run's input. */
export interface Order {
  readonly name: string
  readonly items?: number
  readonly priority?: number
  readonly delay?: number
  readonly tenant?: string
  /** One of two keys, which differ in whether a failed run holds them. */
  readonly unique?: "freed by failures" | "kept by failures"
}

export type Steering = "pause" | "resume" | { readonly scale: number | null } | { readonly limits: Queues.Limits }

/** The moment before or after the `nth` call of this name, counted over all processes, has its effect. */
export interface Point {
  readonly side: "before" | "after"
  readonly call: string
  readonly nth: number
}

export type When = { readonly atMs: number } | (Point & { readonly times?: number })

/** `subject` is the history's own name for a document or a run. Equal `content` means equal bytes. */
export type Request = { readonly by: string; readonly subject: string } & (
  | { readonly do: "submit"; readonly content: string; readonly keyed: boolean; readonly declared?: boolean }
  | { readonly do: "replace"; readonly content: string }
  | { readonly do: "cancel" | "retry" | "start" }
  | { readonly do: "enqueue"; readonly orders: ReadonlyArray<Order> }
  | { readonly do: "steer"; readonly steering: Steering }
)

/** Without `process`, it befalls the one that is making the call. */
export interface Mishap {
  readonly do: "crash" | "shut down" | "freeze" | "suspend" | "cut off" | "move wall clock"
  readonly process?: string
  readonly ms: number
}

/** Decides how the call at a point goes. Each port lists the ways that it knows. */
export interface CallFault {
  readonly do: "fail"
  readonly how: string
  readonly ms?: number
}

export type Upset =
  | { readonly do: "store outage" | "move store clock"; readonly ms: number }
  | { readonly do: "damage input" | "lose input" | "damage artifact" | "leave foreign artifact" }
  | { readonly do: "start with other blobs" | "start with other database" }

export type Action = Request | Mishap | CallFault | Upset
export type Step = Action & { readonly when: When }

export interface History {
  /** Decides latencies, and so the order of concurrent calls, as well as ids and jitter. */
  readonly seed: number
  readonly setup: Setup
  readonly steps: ReadonlyArray<Step>
}

/** Previewing this content kills the process. */
export const isPoison = (content: string) => content.startsWith("poison")

const describeWhen = (when: When) =>
  "atMs" in when
    ? `at ${when.atMs} ms`
    : `${when.side} ${when.call} #${when.nth}${when.times ? ` to #${when.nth + when.times - 1}` : ""}`

export const describeAction = (action: Action): string => {
  if (action.do === "enqueue") return `${action.by}: enqueue ${JSON.stringify(action.orders)}`
  if (action.do === "steer") return `${action.by}: steer ${action.subject} ${JSON.stringify(action.steering)}`
  if ("by" in action) {
    const content = "content" in action ? ` with bytes "${action.content}"` : ""
    const key = action.do === "submit" && !action.keyed ? " and no key" : ""
    const digest = action.do === "submit" && action.declared ? ", declaring their digest" : ""
    return `${action.by}: ${action.do} ${action.subject}${content}${key}${digest}`
  }
  const what = action.do === "fail" ? action.how : action.do
  const whom = "process" in action ? ` ${action.process}` : ""
  return `${what}${whom}${"ms" in action && action.ms ? ` (${action.ms} ms)` : ""}`
}

export const describeHistory = ({ seed, setup: { processes, ...settings }, steps }: History): string =>
  [
    `seed ${seed}: ${processes.map(({ name, webhook }) => (webhook ? name : `${name} (no webhook)`)).join(", ")}`,
    Object.entries(settings)
      .map((setting) => setting.join(" "))
      .join(", "),
    ...steps.map(({ when, ...action }) => `  ${describeWhen(when)}: ${describeAction(action)}`)
  ].join("\n")
