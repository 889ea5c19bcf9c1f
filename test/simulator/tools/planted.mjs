// Bugs to plant, each as edits of [file, text, replacement]. A text must occur exactly once in its file.
const core = "packages/core/src"
const draft = `${core}/engine/internal/draft.ts`
const attempt = `${core}/engine/internal/attempt.ts`
const judge = `${core}/engine/internal/judge.ts`
const worker = `${core}/engine/internal/worker`
const scheduler = `${core}/engine/internal/cron/scheduler.ts`
const documents = `${core}/documents/internal`
const memory = "packages/store-memory/src"

/** `guarantee` is the number of the one that must catch it, or the first word of one that has none. */
const bug = (name, guarantee, ...edits) => ({ name, guarantee: String(guarantee), edits })

export const BUGS = [
  bug("an input is deleted when its commit's reply is lost", 1, [
    `${documents}/intake.ts`,
    "if (yield* hasCommitted(dependencies, run)) return",
    "if (!holder && (yield* hasCommitted(dependencies, run))) return"
  ]),
  bug(
    "a replace whose reply is lost is made again",
    2,
    [`${documents}/replace.ts`, "const { run: old, subject: stored } = view", "$&; if (again) run = engine.newId()"],
    [
      `${documents}/replace.ts`,
      "const run = engine.newId()\n  const kept = yield* keep(dependencies, run, upload)",
      "let run = engine.newId()\n  const kept = yield* keep(dependencies, run, upload)"
    ]
  ),
  bug(
    "successors go in a second commit",
    3,
    [
      `${worker}/committer.ts`,
      "({ runs: decision })",
      "({ runs: [{ ...decision[0], jobs: [] }, ...decision.slice(1)] })"
    ],
    [
      `${worker}/committer.ts`,
      "for (const delayMs of absorb(",
      `for (const { decision: [{ jobs, run }] } of items) {
      const rest = { expected: run.revision, run, jobs, settlements: [], stop: false, hurry: [], results: [], ledger: [] }
      if (jobs.length > 0) yield* Effect.ignore(store.commit([{ runs: [rest] }]))
    }
    $&`
    ]
  ),
  bug("the join waits for only one branch", 3, [draft, "name).after.every(", "name).after.slice(0, 1).every("]),
  bug("a commit does not check the run's revision", 3, [
    `${memory}/internal/apply.ts`,
    "?? 0) === expected)",
    "?? 0) === expected || (expected > 0 && change.runs[0].settlements.length > 0 && db.runs.get(run.id).run.state === 'active'))"
  ]),
  bug(
    "a commit does not check its token",
    4,
    [`${memory}/internal/apply.ts`, "fencedIn(db, change).length === 0", "true"],
    [`${worker}/committer.ts`, "new Set(conflict.fenced)", "new Set()"]
  ),
  bug("a closed lease can still be used", 4, [
    `${memory}/internal/leases.ts`,
    "worker?.closed ? undefined : worker",
    "worker"
  ]),
  bug("a worker goes on when it cannot renew its lease", 4, [`${worker}/lease.ts`, "sentAt + durationMs", "Infinity"]),
  bug("leases are rescued straight after an outage", 4, [
    `${worker}/outage.ts`,
    "(down ? 0 : now() - calmSince)",
    "Infinity"
  ]),
  bug("a result commits after a cancel", 5, [
    attempt,
    "const wanted = isWanted(stage, job)",
    '$& || event.ending._tag === "Success"'
  ]),
  bug("a stop leaves queued jobs", 5, [draft, "draft.stop = true", ""]),
  bug("a stop does not interrupt running attempts", 5, [
    `${worker}/session.ts`,
    "attempts.interrupt(RUN_STOPPED, stopped)",
    ""
  ]),
  bug("a replace does not stop the version before", 5, [
    `${documents}/replace.ts`,
    "[...stop, ...stopRebuild,",
    "[...stopRebuild,"
  ]),
  bug("the history hides a notification in flight", 5, [
    `${core}/operator/History.ts`,
    "!mayHaveArrived(entry)",
    "true"
  ]),
  bug("each attempt has its own notification key", 6, [
    `${documents}/workflow.ts`,
    "attempt.results.finalize)",
    "{ ...attempt.results.finalize, key: attempt.results.finalize.key + (attempt.attempt > 1 ? attempt.attempt : '') })"
  ]),
  bug("notification keys name only the document", 6, [
    `${documents}/notification.ts`,
    "eventKey(identity)",
    "eventKey(body.data.document)"
  ]),
  bug("a retry has its own artifact key", 7, [
    `${documents}/artifacts.ts`,
    "const key = ",
    "$&(arguments[1].attempt > 1 ? arguments[1].attempt : '') + "
  ]),
  bug("the last writer of an artifact wins", 7, [
    `${memory}/MemoryBlobs.ts`,
    "if (Option.isSome(winner))",
    "if (false)"
  ]),
  bug("an artifact of another input is reused", 7, [
    `${memory}/MemoryBlobs.ts`,
    "entry?.lineage?.source === source",
    "entry?.lineage"
  ]),
  bug("a lost worker leaves no entry", 8, [attempt, "draft.ledger.push(", 'if (outcome !== "worker_lost") $&']),
  bug("a redrive starts its attempts at one again", 8, [
    draft,
    "jobOf(draft, name, attempts)",
    "jobOf(draft, name, 0)"
  ]),
  bug("a shutdown uses retry budget", 8, [
    judge,
    "...again(spent, 0)",
    "...again({ ...spent, failures: spent.failures + 1 }, 0)"
  ]),
  bug("a job that kills workers never runs alone", 8, [
    judge,
    "alone: spent.losses >= LOSSES_BEFORE_ALONE",
    "alone: false"
  ]),
  bug("a failure cancels the other branch", 9, [draft, 'if (state === "failed") {', "if (false) {"]),
  bug("a second failed branch makes a second dead letter", 9, [draft, "if (draft.state === state) return", ""]),
  bug("a converter's limit rejects the document", 10, [
    `${core}/documents/Converter.ts`,
    'fault: "environment", reason, message',
    'fault: "input", reason, message'
  ]),
  bug("a verdict on damaged bytes rejects the document", 10, [
    `${documents}/convert.ts`,
    "Effect.zipRight(record(error.exit), check)",
    "record(error.exit)"
  ]),
  bug("a worker without a webhook claims notifications", 11, [
    `${documents}/workflow.ts`,
    "ports.notifier.external ?",
    "true ?"
  ]),
  bug("any blobs will do", 11, [`${documents}/pairing.ts`, "paired && marker?.blobs === paired.id", "paired"]),
  bug(
    "a filename goes into the run's input",
    12,
    [`${documents}/intake.ts`, "version: 1,\n        ...kept", "$&, filename"],
    [`${documents}/stored.ts`, "blob: Schema.String,", "$& filename: Schema.optional(Schema.String),"]
  ),
  bug("failure messages are stored as they come", 12, [attempt, "prose(raw.message)", "raw.message"]),
  bug("the claims in a lost reply are never fetched", "progress", [
    `${worker}/committer.ts`,
    "reply = yield* resolve(wants, sequence)",
    "reply = { ...(yield* resolve(wants, sequence)), claims: [] }"
  ]),
  bug("a worker whose lease was closed hangs", "progress", [
    `${worker}/session.ts`,
    "Effect.forever\n",
    "Effect.zipRight(Effect.async(() => {}))\n"
  ]),
  bug("jobs: a snooze starts the failure hook", "hooks", [
    attempt,
    "again.failures > job.failures",
    "again.delayMs > 0"
  ]),
  bug("jobs: a start's delay is dropped", "due", [draft, "jobs: due ?", "jobs: false ?"]),
  bug("jobs: a fan-out joins before its last item", "fan-outs", [
    attempt,
    "items.done < items.total",
    "items.done < Math.min(items.total, 3)"
  ]),
  bug("jobs: a tenant's rate is not kept", "limits", [
    `${memory}/internal/claims.ts`,
    "settings.rate : settings.tenantRate",
    "settings.rate : undefined"
  ]),
  bug("jobs: a handler's hold is dropped", "turns", [attempt, "forMs: again.delayMs", "forMs: 0"]),
  bug("jobs: a retry ignores who holds its key", "unique", [
    `${core}/engine/internal/commands.ts`,
    "if (holder === undefined) return",
    "return"
  ]),
  bug(
    "jobs: a slot's run is committed before the slot is won",
    "cron",
    [
      scheduler,
      "Rule.runIdOf(name, slot))",
      "Rule.runIdOf(name, slot) + dependencies.engine.newId()); yield* dependencies.engine.transact((again) => Effect.succeed(again ? {} : { change }))"
    ],
    [scheduler, "runs: change?.runs ?? []", "runs: []"]
  ),
  bug("jobs: a failed run is pruned", "pruning", [
    draft,
    'state === "active" || (state === "failed" && !dismissed) ||',
    'state === "active" ||'
  ]),
  bug("validate does not wait for a custom stage", "scans", [
    draft,
    "mayStart(draft, stage.name)",
    '(stage.name === "validate" || $&)'
  ])
]
