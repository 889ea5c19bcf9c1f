import type { VNode } from "preact"
import { post } from "../lib/api.js"
import { compact } from "../lib/format.js"
import { useLive } from "../lib/live.js"
import { linkTo, pathOf, withQuery } from "../lib/route.js"
import type { Reply, Schedule } from "../lib/types.js"
import { Action } from "../parts/Action.js"
import { Page } from "../parts/Page.js"
import { Empty, Loaded } from "../parts/States.js"
import { type Column, Table } from "../parts/Table.js"
import { toast } from "../parts/Toasts.js"
import { Toggle } from "../parts/Toggle.js"
import { Stacked, Status, Time } from "../parts/Values.js"

const Controls = ({ job, name, state }: Schedule): VNode => {
  const path = pathOf("cron", name)
  const run = async (): Promise<void> => {
    const { created } = await post<Reply<"cron", "run">>(`${path}/run`)
    toast("good", created ? `Started ${job}.` : `${job} already has a run with this unique key.`)
  }
  return (
    <div class="actions">
      <Toggle group="cron" path={path} name={name} paused={state === "paused"} />
      <Action needs="cron.run" label="Run now" subject={name} run={run} />
    </div>
  )
}

const COLUMNS: ReadonlyArray<Column<Schedule>> = [
  {
    title: "Schedule",
    class: "fill",
    cell: ({ args, job, name }) => (
      <a class="entry" href={withQuery(linkTo("jobs"), { tag: `cron:${name}` })}>
        <Stacked under={<code>{`${job === name ? "" : job} ${compact(args)}`}</code>}>{name}</Stacked>
      </a>
    )
  },
  { title: "State", class: "extra", cell: ({ state }) => <Status state={state} /> },
  { title: "Expression", class: "extra", cell: ({ expression }) => <code>{expression}</code> },
  { title: "Time zone", class: "extra muted", cell: ({ timeZone }) => timeZone },
  {
    title: "Last",
    class: "end extra",
    cell: ({ lastRun, lastSlot }) =>
      lastRun ? (
        <a href={linkTo("jobs", lastRun)}>
          <Time at={lastSlot} />
        </a>
      ) : (
        <Time at={lastSlot} />
      )
  },
  { title: "Next", class: "end extra", cell: ({ nextSlot }) => <Time at={nextSlot} /> },
  { title: "", cell: (schedule) => <Controls {...schedule} /> }
]

export const CronPage = (): VNode => (
  <Page title="Cron">
    <section class="panel" aria-label="Schedules">
      <Loaded live={useLive<Reply<"cron", "list">>("cron")}>
        {({ schedules }) => (
          <Table
            rows={schedules}
            id={({ name }) => name}
            columns={COLUMNS}
            empty={<Empty title="No schedules">A worker installs its schedules when it starts.</Empty>}
          />
        )}
      </Loaded>
    </section>
  </Page>
)
