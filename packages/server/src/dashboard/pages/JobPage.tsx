import type { VNode } from "preact"
import { moment } from "../lib/format.js"
import { useLive } from "../lib/live.js"
import { pathOf } from "../lib/route.js"
import type { Explanation, Job } from "../lib/types.js"
import { Page, Panel } from "../parts/Page.js"
import { RunActions, RunPanels } from "../parts/Run.js"
import { Loaded } from "../parts/States.js"
import { Badge, Facts, Json } from "../parts/Values.js"

const Side = (job: Job): VNode => (
  <aside class="column">
    <Panel title="Details">
      <Facts
        facts={{
          Run: <code>{job.id}</code>,
          Tenant: job.tenant,
          Priority: job.priority,
          Tags: job.tags.join(", ") || undefined,
          Progress: job.progress?.message,
          Created: moment(job.createdAt),
          Changed: moment(job.updatedAt)
        }}
      />
    </Panel>
    <Panel title="Input">
      <Json value={job.input} />
    </Panel>
    {job.output != null && (
      <Panel title="Output">
        <Json value={job.output} />
      </Panel>
    )}
  </aside>
)

export const JobPage = ({ id }: { readonly id: string }): VNode => {
  const path = pathOf("jobs", id)
  const [live, why] = [useLive<Job>(path), useLive<Explanation>(`${path}/why`)]
  return (
    <Page
      title={live.data?.name ?? id}
      note={live.data && <Badge state={live.data.state} />}
      actions={live.data && <RunActions path={path} why={why} prefix="jobs." />}
    >
      <Loaded live={live}>
        {(job) => (
          <div class="split">
            <div class="column">
              <RunPanels path={path} why={why} stages={job.stages} />
            </div>
            <Side {...job} />
          </div>
        )}
      </Loaded>
    </Page>
  )
}
