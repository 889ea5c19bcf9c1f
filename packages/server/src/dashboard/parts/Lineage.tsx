/** A document's input and what was made from it. Their bytes are hashed again only on request. */
import type { VNode } from "preact"
import { useState } from "preact/hooks"
import { download, request } from "../lib/api.js"
import { bytes } from "../lib/format.js"
import { pathOf } from "../lib/route.js"
import type { Doc, Reply } from "../lib/types.js"
import { Action } from "./Action.js"
import { Panel } from "./Page.js"
import { Table } from "./Table.js"
import { Stacked, Status } from "./Values.js"

type Report = Reply<"diagnosis", "verify">
type File = Doc["artifacts"][number]

const INPUT = "input"

export const Lineage = ({ doc }: { readonly doc: Doc }): VNode => {
  const [report, setReport] = useState<Report | undefined>(undefined)
  const path = pathOf("documents", doc.document)
  const checks = new Map(report?.artifacts.map((each): [string, Report["input"]] => [each.key, each]))
  if (report) checks.set(INPUT, report.input)
  const conditionOf = ({ key, retention }: File): string | undefined =>
    retention === "kept" ? checks.get(key)?.condition : retention
  // Not by key: a proxy that strips a prefix also decodes the key's slashes.
  const save = ({ key, name, stage }: File): Promise<void> =>
    download(
      `${path}/${pathOf("artifacts", stage, ...(name ? [name] : []))}`,
      key === INPUT ? doc.filename : key.replaceAll("/", "-")
    )
  const verify = async (): Promise<void> => setReport(await (await request(`${path}/verify`)).json())
  const files: ReadonlyArray<File> = [{ stage: INPUT, key: INPUT, retention: "kept", ...doc.input }, ...doc.artifacts]
  return (
    <Panel
      title="Lineage"
      note={`Input version ${doc.inputVersion}`}
      actions={<Action needs="verify" label="Verify" run={verify} />}
    >
      <Table
        rows={files}
        id={({ key }) => key}
        columns={[
          {
            title: "File",
            class: "fill",
            cell: ({ key, name, stage }) => (
              <div class={key === INPUT ? undefined : "derived"}>
                <Stacked under={checks.get(key)?.remedy ?? (key === INPUT ? doc.filename : key)}>
                  <strong>{name ? `${stage}/${name}` : stage}</strong>
                </Stacked>
              </div>
            )
          },
          files.some(conditionOf) && {
            title: "Condition",
            cell: (file) => <Status state={conditionOf(file) ?? "unchecked"} />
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
                <Action needs="file" label="Download" subject={file.key} class="quiet" run={() => save(file)} />
              )
          }
        ]}
      />
    </Panel>
  )
}
