// No queue: the submitting process starts the workflow itself, with the upload key as its id.
// The documents row is the workflow's first step, so it is certain to follow the submit but is
// not committed with it. Supports the documents, latency and job-latency workloads.
import { DBOS } from "@dbos-inc/dbos-sdk"
import { connect } from "./dbos.mjs"

// A larger pool was no faster, and there is no queue to tune.
export const presets = { default: {}, tuned: {} }

const UPSERT_DOCUMENT = `
  insert into documents (upload_key) values ($1)
  on conflict (upload_key) do update set upload_key = excluded.upload_key returning id`

export async function open(url, settings) {
  const { pool, runStages, peer } = await connect(url, settings)
  let workflow
  const work = (name, body) => {
    workflow = DBOS.registerWorkflow(body, { name })
    return DBOS.launch()
  }

  return {
    ...peer,
    pollMs: 0,
    enqueue: (id) => DBOS.startWorkflow(workflow)(id),
    workJobs: (onJob) => work("noop", async (id) => onJob(id)),
    submit: (uploadKey) => DBOS.startWorkflow(workflow, { workflowID: uploadKey })(uploadKey),
    workDocuments: (onStage) =>
      work("document", async (uploadKey) => {
        const id = await DBOS.runStep(
          async () => {
            const { rows } = await pool.query({ name: "submit", text: UPSERT_DOCUMENT, values: [uploadKey] })
            return rows[0].id
          },
          { name: "register" }
        )
        await runStages(id, onStage)
      })
  }
}
