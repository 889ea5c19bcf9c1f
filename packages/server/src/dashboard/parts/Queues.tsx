/** Each queue's load, and its controls. */
import type { VNode } from "preact"
import { post } from "../lib/api.js"
import { count, duration, sum } from "../lib/format.js"
import { pathOf } from "../lib/route.js"
import type { Overview, Queue } from "../lib/types.js"
import { Action } from "./Action.js"
import { type Series, Sparkline } from "./Chart.js"
import { Panel } from "./Page.js"
import { Table } from "./Table.js"
import { Toggle } from "./Toggle.js"
import { Count, None, Status } from "./Values.js"

const limitsOf = ({ concurrency, fair, holds, rate, scale, tenantConcurrency, tenantRate }: Queue): string =>
  [
    scale && `${count(scale)} per worker`,
    concurrency && `${count(concurrency)} at once`,
    rate && `${count(rate.count)} per ${duration(rate.perMs)}`,
    tenantConcurrency && `${count(tenantConcurrency)} at once per tenant`,
    tenantRate && `${count(tenantRate.count)} per ${duration(tenantRate.perMs)} per tenant`,
    fair && "fair",
    ...holds.map(({ tenant }) => tenant && `held for ${tenant}`)
  ]
    .filter(Boolean)
    .join(", ")

const stateOf = ({ holds, paused }: Queue): string =>
  paused ? "paused" : holds.some(({ tenant }) => tenant === undefined) ? "held" : "active"

const Controls = ({ holds, paused, queue, scale }: Queue): VNode => {
  const path = pathOf("queues", queue)
  return (
    <div class="actions">
      {!paused && holds.length > 0 && (
        <Action needs="queues.resume" label="End holds" subject={queue} run={() => post(`${path}/resume`)} />
      )}
      <Toggle group="queues" path={path} name={queue} paused={paused} />
      <Action
        needs="queues.scale"
        label="Scale"
        subject={queue}
        ask={{
          title: `Scale ${queue}`,
          text: "Every worker follows from its next claim. Leave it empty, and each goes back to its own setting.",
          yes: "Save",
          fields: (
            <label class="field">
              Jobs at a time on each worker
              <input name="jobs" type="number" min={1} defaultValue={String(scale ?? "")} />
            </label>
          )
        }}
        run={({ jobs }) => post(`${path}/scale`, { concurrency: jobs ? Number(jobs) : null })}
        done={`Scaled ${queue}.`}
      />
    </div>
  )
}

interface Props extends Pick<Overview, "queues" | "workers"> {
  readonly throughput: (queue: string) => ReadonlyArray<Series>
}

export const Queues = ({ queues, throughput, workers }: Props): VNode => {
  const serving = (name: string): number =>
    sum(workers.map((each) => Number(each.queues.some(({ queue }) => queue === name))))
  return (
    <Panel title="Queues">
      <Table
        rows={queues}
        id={({ queue }) => queue}
        columns={[
          { title: "Queue", cell: ({ queue }) => <strong>{queue}</strong> },
          { title: "State", class: "extra", cell: (queue) => <Status state={stateOf(queue)} /> },
          { title: "Limits", class: "extra muted", cell: (queue) => limitsOf(queue) || <None /> },
          { title: "Throughput", class: "fill extra", cell: ({ queue }) => <Sparkline series={throughput(queue)} /> },
          { title: "Workers", class: "end extra", cell: ({ queue }) => <Count value={serving(queue)} /> },
          { title: "Running", class: "end extra", cell: ({ running }) => <Count value={running} /> },
          { title: "Due", class: "end", cell: ({ due }) => <Count value={due} /> },
          { title: "Scheduled", class: "end extra", cell: ({ scheduled }) => <Count value={scheduled} /> },
          { title: "Delay", class: "end extra", cell: ({ delayMs, due }) => (due > 0 ? duration(delayMs) : <None />) },
          { title: "", cell: (queue) => <Controls {...queue} /> }
        ]}
      />
    </Panel>
  )
}
