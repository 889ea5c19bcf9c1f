import { hasJobs, type Setup } from "../history.js"
import { artifacts } from "./artifacts.js"
import type { Check } from "./check.js"
import { noContent } from "./content.js"
import { oneRunEachSlot } from "./cron.js"
import { durable } from "./durable.js"
import { noMissingEdge } from "./edges.js"
import { failureIsVisible } from "./failure.js"
import { fanOutJoins } from "./fanOut.js"
import { fenced } from "./fenced.js"
import { failureHooks, jobsEndRightly, notBeforeDue, startedOnce } from "./jobs.js"
import { oneNotification } from "./notification.js"
import { oneResult } from "./oneResult.js"
import { noDefect } from "./progress.js"
import { pruningSpares } from "./pruning.js"
import { inTurn, withinLimits } from "./queues.js"
import { budget, onRecord } from "./record.js"
import { onlyVerdictsReject } from "./rejection.js"
import { scanComesFirst } from "./scan.js"
import { forgottenSetting } from "./settings.js"
import { stopped } from "./stopped.js"
import { uniqueKeys } from "./unique.js"

const OF_DOCUMENTS: ReadonlyArray<Check> = [
  durable,
  fenced,
  stopped,
  scanComesFirst,
  oneResult,
  noMissingEdge,
  oneNotification,
  artifacts,
  onlyVerdictsReject,
  forgottenSetting,
  noContent,
  failureIsVisible,
  onRecord,
  budget,
  pruningSpares,
  noDefect
]

const OF_JOBS: ReadonlyArray<Check> = [
  durable,
  fenced,
  stopped,
  startedOnce,
  uniqueKeys,
  oneRunEachSlot,
  fanOutJoins,
  jobsEndRightly,
  failureHooks,
  notBeforeDue,
  withinLimits,
  inTurn,
  onlyVerdictsReject,
  noContent,
  onRecord,
  budget,
  pruningSpares,
  noDefect
]

export const CHECKS: ReadonlyArray<Check> = [...new Set([...OF_DOCUMENTS, ...OF_JOBS])]

/** Where one step breaks several, the first is the one that is reported. */
export const checksFor = (setup: Setup) => (hasJobs(setup) ? OF_JOBS : OF_DOCUMENTS)
