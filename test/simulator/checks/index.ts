import { artifacts } from "./artifacts.js"
import type { Check } from "./check.js"
import { noContent } from "./content.js"
import { durable } from "./durable.js"
import { noMissingEdge } from "./edges.js"
import { failureIsVisible } from "./failure.js"
import { fenced } from "./fenced.js"
import { oneNotification } from "./notification.js"
import { oneResult } from "./oneResult.js"
import { noDefect } from "./progress.js"
import { budget, onRecord } from "./record.js"
import { onlyVerdictsReject } from "./rejection.js"
import { forgottenSetting } from "./settings.js"
import { stopped } from "./stopped.js"

/** Where one step breaks several, the first is the one that is reported. */
export const CHECKS: ReadonlyArray<Check> = [
  durable,
  fenced,
  stopped,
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
  noDefect
]
