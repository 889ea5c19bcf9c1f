/**
 * What every Store and Reader must do, as a list that suits any test runner. Give each case an empty store whose
 * time is the TestClock's. A case that does not hold dies with an `AssertionError`.
 */
import { claims } from "./conformance/claims.js"
import { commits } from "./conformance/commits.js"
import { exchanges } from "./conformance/exchanges.js"
import { jobs } from "./conformance/jobs.js"
import type { Case } from "./conformance/kit.js"
import { leases } from "./conformance/leases.js"
import { overviews } from "./conformance/overviews.js"
import { pruning } from "./conformance/pruning.js"
import { queues } from "./conformance/queues.js"
import { reads } from "./conformance/reads.js"
import { records } from "./conformance/records.js"

export type { Case }

/** Every case. */
export const cases: ReadonlyArray<Case> = [
  ...commits,
  ...records,
  ...claims,
  ...exchanges,
  ...leases,
  ...reads,
  ...jobs,
  ...queues,
  ...pruning,
  ...overviews
]
