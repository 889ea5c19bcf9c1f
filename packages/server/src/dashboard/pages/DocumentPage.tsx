import type { VNode } from "preact"
import { request } from "../lib/api.js"
import { bytes, moment } from "../lib/format.js"
import { useLive } from "../lib/live.js"
import { go, linkTo, pathOf } from "../lib/route.js"
import type { Doc, Explanation } from "../lib/types.js"
import { Action } from "../parts/Action.js"
import { Lineage } from "../parts/Lineage.js"
import { Page, Panel } from "../parts/Page.js"
import { Preview } from "../parts/Preview.js"
import { RunActions, RunPanels } from "../parts/Run.js"
import { Loaded } from "../parts/States.js"
import { Badge, Facts, Json, Status } from "../parts/Values.js"

const Delete = ({ doc }: { readonly doc: Doc }): VNode => (
  <Action
    needs="delete"
    label="Delete"
    class="danger"
    ask={{
      title: `Delete ${doc.document}?`,
      text: "Its file, artifacts and history are erased for good.",
      yes: "Delete it"
    }}
    run={() => request(pathOf("documents", doc.document), { method: "DELETE" }).then(() => go(linkTo("documents")))}
    done={`Deleted ${doc.document}.`}
  />
)

const Side = ({ doc }: { readonly doc: Doc }): VNode => {
  const { metadata, notification } = doc
  return (
    <aside class="column">
      <Panel title="Preview">
        <Preview doc={doc} size="sheet" />
      </Panel>
      {metadata && (
        <Panel title="Metadata">
          <Facts
            facts={{
              Title: metadata.title,
              Author: metadata.author,
              Type: metadata.mediaType,
              Pages: metadata.pages,
              Dimensions: metadata.width && `${metadata.width} × ${metadata.height}`,
              Created: metadata.createdAt,
              Modified: metadata.modifiedAt
            }}
          />
        </Panel>
      )}
      <Panel title="Details">
        <Facts
          facts={{
            Key: doc.key,
            Tenant: doc.tenant,
            Reference: doc.ref,
            Size: bytes(doc.input.bytes),
            Submitted: moment(doc.submittedAt),
            Run: <code>{doc.run}</code>,
            Rebuild: doc.rebuild && <Status state={doc.rebuild.state} />,
            Notification: notification && <Status state={notification.state} />,
            Receipt: notification?.receipt
          }}
        />
      </Panel>
    </aside>
  )
}

export const DocumentPage = ({ id }: { readonly id: string }): VNode => {
  const path = pathOf("documents", id)
  const [live, why] = [useLive<Doc>(path), useLive<Explanation>(`${path}/why`)]
  const { data } = live
  return (
    <Page
      title={data?.filename ?? id}
      note={
        data && [
          <Badge key="state" state={data.state} />,
          <span key="id" class="muted">
            {data.document}
          </span>
        ]
      }
      actions={data && [<Delete key="delete" doc={data} />, <RunActions key="run" path={path} why={why} prefix="" />]}
    >
      <Loaded live={live}>
        {(doc) => (
          <div class="split">
            <div class="column">
              {doc.warnings.length > 0 && <p class="notice warn">Warnings: {doc.warnings.join(", ")}</p>}
              <RunPanels path={path} why={why} stages={doc.stages} />
              <Lineage key={doc.run} doc={doc} />
              {doc.outputs && (
                <Panel title="Outputs">
                  <Json value={doc.outputs} />
                </Panel>
              )}
            </div>
            <Side doc={doc} />
          </div>
        )}
      </Loaded>
    </Page>
  )
}
