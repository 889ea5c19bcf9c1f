/** What a document and a job have in common: a run, which can be explained and steered. */
import type { VNode } from "preact"
import { post } from "../lib/api.js"
import { withLocalTimes } from "../lib/format.js"
import { type Live, useLive } from "../lib/live.js"
import type { Entry, Explanation } from "../lib/types.js"
import { Action, MessageField } from "./Action.js"
import { Panel } from "./Page.js"
import { StageGraph, type Stages } from "./StageGraph.js"
import { Loaded } from "./States.js"
import { Timeline } from "./Timeline.js"
import { Time, toneOf } from "./Values.js"

interface Props {
  /** The document's or job's path in the API. */
  readonly path: string
  readonly why: Live<Explanation>
}

export const RunActions = ({ path, prefix, why }: Props & { readonly prefix: "" | "jobs." }): VNode => (
  <>
    {why.data?.actions.includes("cancel") && (
      <Action
        needs={`${prefix}cancel`}
        label="Cancel"
        class="danger"
        ask={{
          title: "Cancel this run?",
          text: "Attempts under way are stopped, and it cannot be retried afterwards.",
          yes: "Cancel it",
          fields: <MessageField />
        }}
        run={({ message }) => post(`${path}/cancel`, { message: message || undefined })}
        done="Cancelled."
      />
    )}
    {why.data?.actions.includes("retry") && (
      <Action
        needs={`${prefix}retry`}
        label="Retry"
        class="primary"
        run={() => post(`${path}/retry`)}
        done="Queued again."
      />
    )}
  </>
)

/** The graph already shows what has completed, and which stages wait for others. */
const Blockers = ({ blockers }: Pick<Explanation, "blockers">): VNode => (
  <ul class="blockers" aria-label="Why">
    {blockers
      .filter(({ kind }) => kind !== "completed" && kind !== "dependency")
      .map(({ kind, message, remedy, run, stage, until }) => (
        <li key={`${run} ${stage} ${kind} ${remedy}`} class={toneOf(kind, remedy ? "warn" : "plain")}>
          <p>
            {stage && <strong>{stage}: </strong>}
            {withLocalTimes(message)}
          </p>
          {(remedy ?? until) && (
            <p class="small muted">
              {until && (
                <span>
                  Ends <Time at={until} />.{" "}
                </span>
              )}
              {remedy && (
                <span>
                  Remedy: <code class="command">{remedy}</code>
                </span>
              )}
            </p>
          )}
        </li>
      ))}
  </ul>
)

export const RunPanels = ({ path, stages, why }: Props & { readonly stages: Stages }): VNode => {
  const history = useLive<{ readonly history: ReadonlyArray<Entry> }>(`${path}/history`)
  return (
    <>
      <Panel title="Stages">
        <Loaded live={why}>
          {({ blockers, graph }) => (
            <>
              <StageGraph graph={graph} stages={stages} />
              <Blockers blockers={blockers} />
            </>
          )}
        </Loaded>
      </Panel>
      <Panel title="Timeline">
        <Loaded live={history}>{(data) => <Timeline history={data.history} />}</Loaded>
      </Panel>
    </>
  )
}
