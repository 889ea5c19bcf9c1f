import type { VNode } from "preact"
import { compact } from "../lib/format.js"
import { useLive } from "../lib/live.js"
import { linkTo, pick, type Route, withQuery } from "../lib/route.js"
import { isTenant } from "../lib/session.js"
import type { Job, Reply } from "../lib/types.js"
import { Filters, isFiltered, StateFilter, TextFilter } from "../parts/Filters.js"
import { Page } from "../parts/Page.js"
import { Empty, Loaded } from "../parts/States.js"
import { type Column, PAGE_SIZE, Pager, Table } from "../parts/Table.js"
import { Count, None, Stacked, Status, Time } from "../parts/Values.js"

const STATES: ReadonlyArray<Job["state"]> = [
  "scheduled",
  "queued",
  "running",
  "retrying",
  "completed",
  "rejected",
  "failed",
  "cancelled"
]

const COLUMNS: ReadonlyArray<Column<Job>> = [
  {
    title: "Job",
    class: "fill",
    cell: ({ id, input, name }) => (
      <a class="entry" href={linkTo("jobs", id)}>
        <Stacked under={<code>{compact(input) || id}</code>}>{name}</Stacked>
      </a>
    )
  },
  { title: "State", cell: ({ state }) => <Status state={state} /> },
  { title: "Reason", class: "extra muted", cell: ({ reason }) => reason ?? <None /> },
  { title: "Tags", class: "extra muted", cell: ({ tags }) => tags.join(", ") || <None /> },
  { title: "Attempts", class: "end extra", cell: ({ attempts }) => <Count value={attempts} /> },
  { title: "Next attempt", class: "end extra muted", cell: ({ nextAttemptAt }) => <Time at={nextAttemptAt} /> },
  { title: "Created", class: "end muted", cell: ({ createdAt }) => <Time at={createdAt} /> }
]

export const JobsPage = ({ params }: Route): VNode => {
  const filters = { ...pick(params, "state", "name", "tag", "reason", "tenant", "cursor"), limit: PAGE_SIZE }
  const empty = isFiltered() ? (
    <Empty title="No job matches" />
  ) : (
    <Empty title="No jobs">
      An application's own jobs and workflows appear here. Documents have a page of their own.
    </Empty>
  )
  return (
    <Page title="Jobs">
      <section class="panel" aria-label="Jobs">
        <Filters>
          <StateFilter states={STATES} />
          <TextFilter name="name" label="Name" />
          <TextFilter name="tag" label="Tag" />
          <TextFilter name="reason" label="Reason" />
          {!isTenant() && <TextFilter name="tenant" label="Tenant" />}
        </Filters>
        <Loaded live={useLive<Reply<"jobs", "list">>(withQuery("jobs", filters))}>
          {({ jobs, next }) => (
            <>
              <Table rows={jobs} id={({ id }) => id} columns={COLUMNS} empty={empty} />
              <Pager next={next} />
            </>
          )}
        </Loaded>
      </section>
    </Page>
  )
}
