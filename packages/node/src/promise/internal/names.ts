/** The options that each call takes. */
import {
  type Audit,
  type Cleanup,
  type DeadLetters,
  type Docflow,
  type Doctor,
  type Engine,
  type Event,
  type Events,
  InvalidInput,
  type Jobs,
  type Previews,
  type Reprocess,
  type Retention,
  type RetryPolicy,
  type Search,
  type StagedSubmission,
  type Submission,
  type Tokens,
  type Upload,
  type Uploads
} from "docflow"
import type { Abortable } from "./bridge.js"
import { type Check, only, type Rules } from "./strict.js"

const BY = ["actor", "message"] as const
const PAGING = ["limit", "cursor"] as const
const FILE = ["filename", "bytes", "digest"] as const
const LABELS = ["key", "tenant", "ref"] as const
const SETTINGS = ["previewSize", "previewFormat", "text", "pages"] as const
const SEARCH = ["state", "stage", "reason", "stuckFor", "name", "tenant"] as const
const LETTERS = ["class", "reason", "stage", "workflow", "tenant", "since", "until", "removed", "where"] as const
const STARTING = ["key", "unique", "tenant", "priority", "tags", "runAt", "delay"] as const
export const WORKING = ["queues", "lease", "pollInterval", "grace", "gather", "name", "cron"] as const

/** Text would be taken letter by letter, and "12" act on the documents with the keys 1 and 2. */
const ids: Check = (given = []) =>
  Array.isArray(given) ? undefined : new InvalidInput({ message: "The option ids must be a list." })

/** The text "false", as from a query string, would count as true. */
const flag: Check = (given = false, name) =>
  typeof given === "boolean" ? undefined : new InvalidInput({ message: `The option ${name} must be true or false.` })

const by = only<Event.Author>()(BY)
const retry = only<Parameters<Jobs.Client["retry"]>[1]>()(["stage", ...BY])
const letters = only<Parameters<DeadLetters.Client["list"]>[0]>()([...LETTERS, ...PAGING])
const order = only<DeadLetters.Order>()(["ids", "all", ...LETTERS, "dryRun", ...BY], {
  ids,
  all: flag,
  removed: flag,
  dryRun: flag
})
const periods = only<Retention.Changes>()(["replaced", "documents"])
const unique = only<Engine.Unique>()(["key", "states", "period"])

export const retryPolicy = only<RetryPolicy.Options>()([
  "maxAttempts",
  "backoff",
  "delay",
  "maxDelay",
  "jitter",
  "deadline",
  "maxSnooze"
])
export const start = only<Engine.StartOptions>()(STARTING, { unique })
export const oneOfMany = only<Engine.StartOptions & { input: unknown }>()(["input", ...STARTING], { unique })

export const CLIENT: Rules<Docflow.Client<unknown>> = {
  submit: [only<Submission & StagedSubmission>()(["content", "staged", ...FILE, ...LABELS, ...SETTINGS])],
  stage: [only<Parameters<Docflow.Client["stage"]>[0]>()(["content", ...FILE, "tenant", "ttl"])],
  replace: [undefined, only<Upload & Previews.Settings & Event.Author>()(["content", ...FILE, ...SETTINGS, ...BY])],
  uploads: {
    create: [only<Uploads.Request>()([...FILE, ...LABELS, "ttl"])],
    write: [undefined, only<Parameters<Uploads.Client["write"]>[1]>()(["content", "bytes"])],
    complete: [undefined, only<Uploads.Completion>()(["bytes", "digest", "key", "ref", ...SETTINGS])],
    abort: [undefined, by]
  },
  cancel: [undefined, by],
  retry: [undefined, retry],
  delete: [undefined, by],
  list: [only<Search.Filter>()([...SEARCH, ...PAGING])],
  reprocess: [
    only<Reprocess.Request>()(["document", ...SEARCH, "warning", "pages", "limit", "dryRun", ...BY], { dryRun: flag })
  ],
  events: [only<Events.Options & Abortable>()(["after", "follow", "signal"])],
  deadLetters: {
    list: [letters],
    stats: [letters],
    export: [only<DeadLetters.Selection>()(["ids", ...LETTERS], { ids })],
    retry: [order],
    remove: [order]
  },
  jobs: {
    list: [only<Jobs.Filter>()(["name", "state", "tag", "tenant", "reason", ...PAGING])],
    cancel: [undefined, by],
    retry: [undefined, retry]
  }
}

export const SERVICE: Rules<Docflow.Service> = {
  deleteTenant: [undefined, by],
  cleanup: [only<Cleanup.Options>()(["apply", "olderThan", "keep", ...BY], { apply: flag, keep: periods })],
  retention: { set: [periods, by] },
  doctor: [only<Doctor.Options>()(["fix", "transactionAge", ...BY], { fix: flag })],
  actions: [only<Audit.Filter>()(["tenant", ...PAGING])],
  tokens: { create: [only<Tokens.Request>()(["name", "roles", "tenant", ...BY])] }
}

export const ENGINE: Rules<Engine.Service> = {
  events: [only<Engine.EventOptions>()(["after", "follow", "tenant", "workflows"])]
}
