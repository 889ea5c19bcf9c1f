import type { VNode } from "preact"
import { useState } from "preact/hooks"
import { post } from "../lib/api.js"
import { counted } from "../lib/format.js"
import { useLive } from "../lib/live.js"
import { linkTo, linkWith, type Params, pick, type Route, withQuery } from "../lib/route.js"
import { isTenant, may } from "../lib/session.js"
import type { Letter, Reply } from "../lib/types.js"
import { Action, MessageField } from "../parts/Action.js"
import { Filters, isFiltered, TextFilter } from "../parts/Filters.js"
import { Page, Panel } from "../parts/Page.js"
import { Empty, Loaded } from "../parts/States.js"
import { type Column, PAGE_SIZE, Pager, Table } from "../parts/Table.js"
import { toast } from "../parts/Toasts.js"
import { Count, Stacked, Time } from "../parts/Values.js"

type Stats = Reply<"deadLetters", "stats">

const VERBS = {
  retry: {
    name: "Retry",
    past: "Retried",
    text: "Only the stages that failed run again. What fails again comes back here."
  },
  remove: { name: "Remove", past: "Removed", text: "They stay failed, and can still be retried from their own pages." }
}

const CLASSES: Record<Letter["class"], string> = { exhausted: "Out of attempts", discarded: "Given up at once" }

interface Order {
  readonly verb: keyof typeof VERBS
  readonly label: string
  readonly subject?: string
  readonly count: number
  readonly selection: object
}

const Bulk = ({ count, selection, verb, ...names }: Order): VNode => {
  const { name, past, text } = VERBS[verb]
  const run = async ({ message }: Params): Promise<void> => {
    const order = { ...selection, message: message || undefined }
    const { done, failed, failures } = await post<Reply<"deadLetters", "retry">>(`dead-letters/${verb}`, order)
    const said = `${past} ${counted(done, "dead letter")}.`
    if (failed > 0) throw new Error(`${said} ${failed} could not be. ${failures[0]?.message ?? ""}`)
    toast("good", said)
  }
  const ask = { title: `${name} ${counted(count, "dead letter")}?`, text, yes: name, fields: <MessageField /> }
  return <Action needs={`deadLetters.${verb}`} {...names} ask={ask} run={run} />
}

const Causes = ({ filters, stats }: { readonly filters: Params; readonly stats: Stats }): VNode => (
  <Table
    rows={stats.byError}
    id={(cause) => `${cause.class} ${cause.reason}`}
    empty={
      isFiltered() ? (
        <Empty title="No dead letter matches" />
      ) : (
        <Empty title="No dead letters">A document or job that fails for good waits here.</Empty>
      )
    }
    columns={[
      {
        title: "Cause",
        cell: (cause) => <a href={linkWith({ class: cause.class, reason: cause.reason })}>{cause.reason}</a>
      },
      { title: "How it ended", class: "extra muted", cell: (cause) => CLASSES[cause.class] },
      { title: "Count", class: "end", cell: ({ count }) => <Count value={count} /> },
      {
        title: "Share",
        class: "fill extra",
        cell: ({ count }) => <progress class="bad" value={count / stats.total} />
      },
      { title: "First", class: "end extra muted", cell: ({ oldest }) => <Time at={oldest} /> },
      { title: "Last", class: "end extra muted", cell: ({ newest }) => <Time at={newest} /> },
      {
        title: "",
        class: "end",
        cell: ({ count, reason, ...cause }) => (
          <Bulk
            verb="retry"
            label="Retry"
            subject={reason}
            count={count}
            selection={{ ...filters, class: cause.class, reason }}
          />
        )
      }
    ]}
  />
)

const COLUMNS: ReadonlyArray<Column<Letter>> = [
  {
    title: "Run",
    class: "short",
    cell: ({ document, id, tenant, workflow }) => (
      <a class="entry" href={document ? linkTo("documents", document) : linkTo("jobs", id)}>
        <Stacked under={[document ? workflow : id, tenant].filter(Boolean).join(" · ")}>{document ?? workflow}</Stacked>
      </a>
    )
  },
  { title: "Error", class: "fill", cell: ({ message, reason }) => <Stacked under={message}>{reason}</Stacked> },
  { title: "Stage", class: "extra muted", cell: ({ stage }) => stage },
  { title: "Attempts", class: "end extra", cell: ({ attempts }) => <Count value={attempts} /> },
  { title: "Failed", class: "end extra muted", cell: ({ at }) => <Time at={at} /> }
]

const Letters = ({ entries, next }: Reply<"deadLetters", "list">): VNode => {
  const [ticked, setTicked] = useState<ReadonlyArray<string>>([])
  const all = entries.map(({ id }) => id)
  const ids = all.filter((id) => ticked.includes(id))
  const box = (label: string, these: ReadonlyArray<string>): VNode => {
    const checked = these.every((id) => ids.includes(id))
    const toggle = (): void => setTicked(checked ? ids.filter((id) => !these.includes(id)) : [...ids, ...these])
    return <input type="checkbox" aria-label={label} checked={checked} onChange={toggle} />
  }
  const choice: Column<Letter> = {
    title: "Select",
    class: "tick",
    head: box("Select all on this page", all),
    cell: ({ document, id }) => box(`Select ${document ?? id}`, [id])
  }
  const actions = (["remove", "retry"] as const).map((verb) => (
    <Bulk key={verb} verb={verb} label={`${VERBS[verb].name} selected`} count={ids.length} selection={{ ids }} />
  ))
  return (
    <Panel title="Entries" note={ids.length > 0 && `${ids.length} selected`} actions={ids.length > 0 && actions}>
      <Table
        rows={entries}
        id={({ id }) => id}
        columns={[may("deadLetters.retry") && choice, ...COLUMNS]}
        empty={<Empty title="No more" />}
      />
      <Pager next={next} />
    </Panel>
  )
}

export const DeadLettersPage = ({ params }: Route): VNode => {
  const filters = pick(params, "class", "reason", "stage", "workflow", "tenant")
  const stats = useLive<Stats>(withQuery("dead-letters/stats", filters))
  const list = useLive<Reply<"deadLetters", "list">>(
    withQuery("dead-letters", { ...filters, cursor: params.cursor, limit: PAGE_SIZE })
  )
  const total = stats.data?.total ?? 0
  const label = isFiltered() ? "Retry all that match" : "Retry all"
  return (
    <Page
      title="Dead letters"
      note={total > 0 && <span class="muted">{counted(total, "failed run")}</span>}
      actions={total > 0 && <Bulk verb="retry" label={label} count={total} selection={{ ...filters, all: true }} />}
    >
      <section class="panel" aria-label="Causes">
        <Filters>
          <TextFilter name="reason" label="Reason" />
          <TextFilter name="stage" label="Stage" />
          <TextFilter name="workflow" label="Workflow" />
          {!isTenant() && <TextFilter name="tenant" label="Tenant" />}
        </Filters>
        <Loaded live={stats}>{(data) => <Causes stats={data} filters={filters} />}</Loaded>
      </section>
      {total > 0 && <Loaded live={list}>{(page) => <Letters {...page} />}</Loaded>}
    </Page>
  )
}
