import type { VNode } from "preact"
import { bytes, counted } from "../lib/format.js"
import { type Live, useLive } from "../lib/live.js"
import { linkTo, type Params, pathOf, pick, type Route, withQuery } from "../lib/route.js"
import { isTenant, may } from "../lib/session.js"
import type { Doc, Reply } from "../lib/types.js"
import { Filters, isFiltered, SelectFilter, StateFilter, TextFilter } from "../parts/Filters.js"
import { Page } from "../parts/Page.js"
import { Preview } from "../parts/Preview.js"
import { StageStrip } from "../parts/StageGraph.js"
import { Empty, Loaded } from "../parts/States.js"
import { type Column, PAGE_SIZE, Pager, Table } from "../parts/Table.js"
import { UploadButton, UploadList } from "../parts/Uploads.js"
import { None, Stacked, Status, Time } from "../parts/Values.js"

type Found = Reply<"documents", "list">

const STATES: ReadonlyArray<Doc["state"]> = ["queued", "running", "completed", "rejected", "failed", "cancelled"]

const STUCK = [
  ["", "Any wait"],
  ["60000", "Stuck for 1 min"],
  ["1200000", "Stuck for 20 min"],
  ["86400000", "Stuck for 1 day"]
] as const

const reasonOf = ({ reason, stages }: Doc): string | undefined =>
  reason ?? Object.values(stages).find((stage) => stage.reason)?.reason

const columnsOf = (documents: ReadonlyArray<Doc>): Array<Column<Doc> | false> => [
  {
    title: "Document",
    class: "fill",
    cell: (doc) => (
      <a class="entry" href={linkTo("documents", doc.document)}>
        <Preview doc={doc} size="thumbnail" />
        <Stacked
          under={
            <>
              {doc.document}
              {doc.metadata?.title && ` · ${doc.metadata.title}`}
            </>
          }
        >
          {doc.filename}
        </Stacked>
      </a>
    )
  },
  { title: "State", cell: ({ state }) => <Status state={state} /> },
  { title: "Stages", class: "extra", cell: ({ stages }) => <StageStrip stages={stages} /> },
  { title: "Reason", class: "extra muted", cell: (doc) => reasonOf(doc) ?? <None /> },
  !isTenant() &&
    documents.some(({ tenant }) => tenant) && {
      title: "Tenant",
      class: "extra muted",
      cell: ({ tenant }) => tenant ?? <None />
    },
  {
    title: "Length",
    class: "end extra muted",
    cell: ({ metadata }) => (metadata?.pages ? counted(metadata.pages, "page") : <None />)
  },
  { title: "Size", class: "end extra muted", cell: ({ input }) => bytes(input.bytes) },
  { title: "Submitted", class: "end muted", cell: ({ submittedAt }) => <Time at={submittedAt} /> }
]

/** An id or key names one document, whatever the other filters say. */
const useFound = (params: Params): Live<Found> => {
  const filters = {
    ...pick(params, "name", "state", "stage", "reason", "tenant", "stuckForMs", "cursor"),
    limit: PAGE_SIZE
  }
  const list = useLive<Found>(params.q ? undefined : withQuery("documents", filters))
  const one = useLive<Doc>(params.q ? withQuery(pathOf("documents", params.q), pick(params, "tenant")) : undefined)
  return params.q ? { data: one.data && { documents: [one.data] }, error: one.error } : list
}

const Documents = ({ params }: Pick<Route, "params">): VNode => (
  <section class="panel" aria-label="Documents">
    <Filters>
      <StateFilter states={STATES} />
      <TextFilter name="name" label="Search filenames" />
      <TextFilter name="q" label="Id or key" />
      <TextFilter name="stage" label="Stage" />
      <TextFilter name="reason" label="Reason" />
      {!isTenant() && <TextFilter name="tenant" label="Tenant" />}
      <SelectFilter name="stuckForMs" label="Stuck for" options={STUCK} />
    </Filters>
    <Loaded live={useFound(params)}>
      {({ documents, next }) => (
        <>
          <Table
            rows={documents}
            id={({ document }) => document}
            columns={columnsOf(documents)}
            empty={
              isFiltered() ? (
                <Empty title="No document matches" />
              ) : (
                <Empty title="No documents yet">
                  {may("submit") ? "Drop a file on this page, or run " : "To add one, run "}
                  <code>docflow submit</code>
                </Empty>
              )
            }
          />
          <Pager next={next} />
        </>
      )}
    </Loaded>
  </section>
)

export const DocumentsPage = ({ params }: Route): VNode => (
  <Page title="Documents" actions={may("submit") && <UploadButton />}>
    <UploadList />
    {may("list") ? (
      <Documents params={params} />
    ) : (
      <Empty title="Drop files here">This token can hand documents in, but not look at them.</Empty>
    )}
  </Page>
)
