/** Every call on documents, for all tenants or for one. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as EventLog from "../../documents/EventLog.js"
import * as Intake from "../../documents/internal/intake.js"
import { checkTenant } from "../../documents/internal/names.js"
import { replace } from "../../documents/internal/replace.js"
import { DOCUMENT } from "../../documents/internal/stored.js"
import { InvalidInput, Plan, Reader, type Store, Telemetry } from "../../engine/index.js"
import type { Client, Submitted } from "../Docflow.js"
import * as Events from "../Events.js"
import * as Operations from "../Operations.js"
import { makeDownloads } from "./downloads.js"
import { makeDelete } from "./erasure.js"
import { isName, makeQueries } from "./queries.js"
import { makeReprocess } from "./reprocessing.js"
import { makeSteering } from "./steering.js"
import { makeUploads, stage, submitStaged } from "./uploads.js"
import { makeVerification } from "./verifying.js"

export const makeClient = (dependencies: Intake.Dependencies, tenant: string | undefined): Client => {
  const { blobs, engine, reader, workflow } = dependencies
  const queries = makeQueries(reader, blobs, tenant)
  const { current, statusFrom, ...reads } = queries
  const workflows = [workflow.plan, ...Plan.hooksOf(workflow.plan)].map((plan) => plan.workflow)
  const scoped = <A extends object>(given: A): A => (tenant === undefined ? given : { ...given, tenant })
  const present = ({ created, document }: Intake.Accepted): Effect.Effect<Submitted, InvalidInput | Store.StoreError> =>
    reads.status(document).pipe(
      Effect.map((found) => ({ created, document: found })),
      Effect.catchTag(
        "NotFound",
        () => new InvalidInput({ message: `${document} has just been deleted. Submit it again.` })
      )
    )
  return {
    ...reads,
    ...Operations.makeClient({ engine, reader, tenant }),
    ...makeSteering({ engine, reader, tenant }, queries),
    ...Events.make(dependencies, tenant),
    ...makeDownloads(blobs, queries),
    ...makeVerification(dependencies, queries, tenant),
    reprocess: makeReprocess(dependencies, queries, tenant),
    submit: (submission) =>
      Telemetry.span("Docflow.submit")(
        Effect.suspend(() =>
          "staged" in submission
            ? submitStaged(dependencies, scoped(submission))
            : Intake.submit(dependencies, scoped(submission))
        ).pipe(Effect.flatMap(present))
      ),
    stage: (upload) => Telemetry.span("Docflow.stage")(stage(dependencies, scoped(upload))),
    delete: makeDelete(dependencies, queries),
    uploads: makeUploads(dependencies, tenant, present),
    replace: (document, upload) =>
      Telemetry.span("Docflow.replace")(Effect.flatMap(replace(dependencies, current, document, upload), reads.status)),
    eventLog: EventLog.entries.pipe(
      Stream.filter(({ data }) => tenant === undefined || data.tenant === tenant),
      Stream.provideService(Reader.Reader, reader)
    ),
    idle: (ids) => engine.idle(scoped(ids ? { subject: { kind: DOCUMENT, ids: ids.filter(isName) } } : { workflows }))
  }
}

/** A missing tenant must fail, and never mean "every tenant". */
export const forTenant = (dependencies: Intake.Dependencies, given: string): Client<InvalidInput> => {
  const tenant = given ?? ""
  const named = checkTenant(tenant)
  const client = makeClient(dependencies, tenant)
  const checked =
    <Args extends Array<unknown>, A, E, R>(call: (...args: Args) => Effect.Effect<A, E, R>) =>
    (...args: Args): Effect.Effect<A, E | InvalidInput, R> =>
      Effect.flatMap(named, () => call(...args))
  return {
    submit: checked(client.submit),
    stage: checked(client.stage),
    uploads: {
      create: checked(client.uploads.create),
      write: checked(client.uploads.write),
      sign: checked(client.uploads.sign),
      complete: checked(client.uploads.complete),
      abort: checked(client.uploads.abort),
      show: checked(client.uploads.show)
    },
    replace: checked(client.replace),
    cancel: checked(client.cancel),
    retry: checked(client.retry),
    delete: checked(client.delete),
    status: checked(client.status),
    attempts: checked(client.attempts),
    history: checked(client.history),
    list: checked(client.list),
    file: checked(client.file),
    lastEvent: Effect.zipRight(named, client.lastEvent),
    events: (options) => Stream.flatMap(named, () => client.events(options)),
    jobs: client.jobs,
    why: client.why,
    summary: client.summary,
    deadLetters: client.deadLetters,
    reprocess: checked(client.reprocess),
    verify: checked(client.verify),
    verifyAll: Stream.flatMap(named, () => client.verifyAll),
    wait: checked(client.wait),
    idle: checked(client.idle),
    download: (document, artifact) => Stream.flatMap(named, () => client.download(document, artifact)),
    eventLog: Stream.flatMap(named, () => client.eventLog)
  }
}
