/** A document's input and what was made from it. */
import type { VNode } from "preact"
import { download } from "../lib/api.js"
import { bytes } from "../lib/format.js"
import { pathOf } from "../lib/route.js"
import type { Doc } from "../lib/types.js"
import { Action } from "./Action.js"
import { Panel } from "./Page.js"
import { Table } from "./Table.js"
import { Stacked, Status } from "./Values.js"

type File = Doc["artifacts"][number]

const INPUT = "input"

export const Lineage = ({ doc }: { readonly doc: Doc }): VNode => {
  const path = pathOf("documents", doc.document)
  const conditionOf = ({ retention }: File): string | undefined => (retention === "kept" ? undefined : retention)
  const save = ({ key }: File): Promise<void> =>
    download(`${path}/${pathOf("artifacts", key)}`, key === INPUT ? doc.filename : key.replaceAll("/", "-"))
  const files: ReadonlyArray<File> = [{ stage: INPUT, key: INPUT, retention: "kept", ...doc.input }, ...doc.artifacts]
  return (
    <Panel title="Lineage" note={`Input version ${doc.inputVersion}`}>
      <Table
        rows={files}
        id={({ key }) => key}
        columns={[
          {
            title: "File",
            class: "fill",
            cell: ({ key, name, stage }) => (
              <div class={key === INPUT ? undefined : "derived"}>
                <Stacked under={key === INPUT ? doc.filename : key}>
                  <strong>{name ? `${stage}/${name}` : stage}</strong>
                </Stacked>
              </div>
            )
          },
          files.some(conditionOf) && {
            title: "Condition",
            cell: (file) => <Status state={conditionOf(file) ?? "kept"} />
          },
          {
            title: "Digest",
            class: "extra muted",
            cell: ({ digest }) => <code title={digest}>{digest.slice(0, 19)}</code>
          },
          { title: "Size", class: "end", cell: (file) => bytes(file.bytes) },
          {
            title: "",
            class: "end",
            cell: (file) =>
              file.retention === "kept" && (
                <Action needs="locate" label="Download" subject={file.key} class="quiet" run={() => save(file)} />
              )
          }
        ]}
      />
    </Panel>
  )
}
