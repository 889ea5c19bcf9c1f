/** Every call on documents, for all tenants or for one. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as EventLog from "../../documents/EventLog.js"
import * as Intake from "../../documents/internal/intake.js"
import { DOCUMENT } from "../../documents/internal/stored.js"
import { Engine, type InvalidInput, Reader, Telemetry } from "../../engine/index.js"
import type { Client } from "../Docflow.js"
import { makeActions } from "./actions.js"
import { makeDownloads } from "./downloads.js"
import { isName, makeQueries } from "./queries.js"

export const makeClient = (dependencies: Intake.Dependencies, tenant: string | undefined): Client => {
  const { blobs, engine, reader, workflow } = dependencies
  const queries = makeQueries(reader, blobs, tenant)
  const { current, ...reads } = queries
  const workflows = [workflow.plan, workflow.plan.onStop].flatMap((plan) => plan?.workflow ?? [])
  const scoped = <A extends object>(given: A): A => (tenant === undefined ? given : { ...given, tenant })
  return {
    ...reads,
    ...makeActions(engine, reader, queries),
    ...makeDownloads(blobs, queries),
    submit: Effect.fnUntraced(
      function* (submission) {
        const { created, document } = yield* "staged" in submission
          ? Intake.submitStaged(dependencies, scoped(submission))
          : Intake.submit(dependencies, scoped(submission))
        return { created, document: yield* Effect.catchTag(reads.status(document), "NotFound", Effect.die) }
      },
      (submitting) => Telemetry.span("Docflow.submit")(submitting)
    ),
    stage: (upload) => Telemetry.span("Docflow.stage")(Intake.stage(dependencies, scoped(upload))),
    replace: (document, upload) =>
      Telemetry.span("Docflow.replace")(
        Effect.flatMap(Intake.replace(dependencies, current, document, upload), reads.status)
      ),
    events: EventLog.entries.pipe(
      Stream.filter(({ data }) => tenant === undefined || data.tenant === tenant),
      Stream.provideService(Reader.Reader, reader)
    ),
    idle: (ids) => engine.idle(scoped(ids ? { subject: { kind: DOCUMENT, ids: ids.filter(isName) } } : { workflows }))
  }
}

/** A missing tenant must fail, and never mean "every tenant". */
export const forTenant = (dependencies: Intake.Dependencies, given: string): Client<InvalidInput> => {
  const tenant = given ?? ""
  const named = Engine.checkText("tenant", tenant, 128)
  const client = makeClient(dependencies, tenant)
  const checked =
    <Args extends Array<unknown>, A, E, R>(call: (...args: Args) => Effect.Effect<A, E, R>) =>
    (...args: Args): Effect.Effect<A, E | InvalidInput, R> =>
      Effect.flatMap(named, () => call(...args))
  return {
    submit: checked(client.submit),
    stage: checked(client.stage),
    replace: checked(client.replace),
    cancel: checked(client.cancel),
    retry: checked(client.retry),
    status: checked(client.status),
    attempts: checked(client.attempts),
    history: checked(client.history),
    list: checked(client.list),
    file: checked(client.file),
    wait: checked(client.wait),
    idle: checked(client.idle),
    download: (document, artifact) => Stream.flatMap(named, () => client.download(document, artifact)),
    events: Stream.flatMap(named, () => client.events)
  }
}
