import type { VNode } from "preact"
import { count, dayAndMinute, duration, minute, sum } from "../lib/format.js"
import { type Live, useLive } from "../lib/live.js"
import { linkTo, type Route, withQuery } from "../lib/route.js"
import type { Overview, Reply } from "../lib/types.js"
import { Chart, type Series } from "../parts/Chart.js"
import { Segments } from "../parts/Filters.js"
import { Page, Panel } from "../parts/Page.js"
import { Queues } from "../parts/Queues.js"
import { Empty, Loaded } from "../parts/States.js"
import { Table } from "../parts/Table.js"
import { Count, Status, Time } from "../parts/Values.js"

const HOUR_MS = 3_600_000
const SPANS = [
  ["", "1 hour"],
  ["6", "6 hours"],
  ["24", "1 day"],
  ["168", "7 days"]
] as const
/** By the span in hours, where the server's own step would not be round. */
const STEPS_MS: Readonly<Record<number, number>> = { 24: HOUR_MS / 2, 168: 3 * HOUR_MS }
const CAUSES_SHOWN = 8

type Measure = "attempts" | "succeeded" | "failed" | "delayMs"

const stepsOf = ({ at, from, stepMs }: Overview): Array<number> =>
  Array.from(
    { length: Math.floor((Date.parse(at) - Date.parse(from)) / stepMs) + 1 },
    (_, step) => Date.parse(from) + step * stepMs
  )

const valuesOf = (overview: Overview, measure: Measure, only?: string): Array<number> => {
  const totals = new Map<number, number>()
  for (const each of overview.activity) {
    const at = Date.parse(each.at)
    if (each.queue === (only ?? each.queue)) totals.set(at, (totals.get(at) ?? 0) + each[measure])
  }
  return stepsOf(overview).map((at) => totals.get(at) ?? 0)
}

const throughputOf = (overview: Overview, queue?: string): Array<Series> => [
  { name: "succeeded", tone: "busy", values: valuesOf(overview, "succeeded", queue) },
  { name: "failed", tone: "bad", values: valuesOf(overview, "failed", queue) }
]

const Figures = ({ activity, deadLetters, queues }: Overview): VNode => {
  const figures = {
    "Attempts succeeded": count(sum(activity.map(({ succeeded }) => succeeded))),
    "Attempts failed": count(sum(activity.map(({ failed }) => failed))),
    "Running now": count(sum(queues.map(({ running }) => running))),
    "Due now": count(sum(queues.map(({ due }) => due))),
    "Longest delay": duration(Math.max(0, ...queues.map(({ delayMs }) => delayMs))),
    "Dead letters":
      deadLetters === 0 ? (
        0
      ) : (
        <a class="bad" href={linkTo("dead-letters")}>
          {count(deadLetters)}
        </a>
      )
  }
  return (
    <dl class="panel figures">
      {Object.entries(figures).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  )
}

const Charts = (overview: Overview): VNode => {
  const steps = stepsOf(overview)
  const labels = steps.map(steps.length * overview.stepMs > 12 * HOUR_MS ? dayAndMinute : minute)
  const attempts = valuesOf(overview, "attempts")
  const delays = valuesOf(overview, "delayMs").map((total, step) => total / (attempts[step] || 1))
  return (
    <div class="halves">
      <Chart
        title="Throughput"
        note={`Attempts per ${duration(overview.stepMs)}`}
        labels={labels}
        series={throughputOf(overview)}
        format={count}
      />
      <Chart
        title="Queue delay"
        note="From due to started"
        labels={labels}
        series={[{ name: "mean", tone: "plain", values: delays }]}
        format={duration}
        units={[1000, 60_000, HOUR_MS]}
      />
    </div>
  )
}

const Workers = ({ workers }: Overview): VNode => (
  <Panel title="Workers">
    <Table
      rows={workers}
      id={({ id }) => id}
      empty={
        <Empty title="No worker is running">
          Nothing is processed until one starts: <code>docflow work</code>
        </Empty>
      }
      columns={[
        {
          title: "Worker",
          class: "fill",
          cell: ({ id, queues }) => (
            <>
              <strong>{id}</strong>
              <p class="small muted wrap">{queues.map(({ limit, queue }) => `${queue}\u00a0${limit}`).join(", ")}</p>
            </>
          )
        },
        { title: "Running", class: "end", cell: ({ running }) => <Count value={running} /> },
        { title: "Started", class: "end extra muted", cell: ({ startedAt }) => <Time at={startedAt} /> },
        { title: "Seen", class: "end muted", cell: ({ seenAt }) => <Time at={seenAt} /> }
      ]}
    />
  </Panel>
)

const Causes = (): VNode => (
  <Panel title="Documents in trouble" note="The commonest causes">
    <Loaded live={useLive<Reply<"diagnosis", "summary">>("summary")}>
      {(summary) => (
        <Table
          rows={Object.entries(summary)
            .flatMap(([state, causes]) => causes.map((cause) => ({ ...cause, state })))
            .sort((a, b) => b.count - a.count)
            .slice(0, CAUSES_SHOWN)}
          id={({ reason, stage, state }) => `${state} ${stage} ${reason}`}
          empty={<Empty title="None has failed or been rejected" />}
          columns={[
            {
              title: "Reason",
              class: "fill",
              cell: ({ reason, stage, state }) => (
                <a
                  href={withQuery(linkTo("documents"), {
                    state: state === "retrying" ? "running" : state,
                    stage,
                    reason
                  })}
                >
                  {reason}
                </a>
              )
            },
            { title: "Stage", class: "extra muted", cell: ({ stage }) => stage },
            { title: "State", cell: ({ state }) => <Status state={state} /> },
            { title: "Documents", class: "end", cell: (cause) => <Count value={cause.count} /> }
          ]}
        />
      )}
    </Loaded>
  </Panel>
)

const useOverview = (hours: number): Live<Overview> =>
  useLive(withQuery("overview", { spanMs: String(hours * HOUR_MS), stepMs: STEPS_MS[hours]?.toString() }))

export const OverviewPage = ({ params }: Route): VNode => (
  <Page title="Overview" actions={<Segments name="hours" label="Period" options={SPANS} />}>
    <Loaded live={useOverview(Number(params.hours) || 1)}>
      {(overview) => (
        <>
          <Figures {...overview} />
          <Charts {...overview} />
          <Queues {...overview} throughput={(queue) => throughputOf(overview, queue)} />
          <div class="halves">
            <Workers {...overview} />
            <Causes />
          </div>
        </>
      )}
    </Loaded>
  </Page>
)
