import type { ComponentChildren, VNode } from "preact"
import { linkWith, route } from "../lib/route.js"

export interface Column<Row> {
  readonly title: string
  /** Shown in place of the title. */
  readonly head?: ComponentChildren
  /** `fill` takes the spare width and clips, `end` aligns right, and `extra` is left out of a narrow window. */
  readonly class?: string
  readonly cell: (row: Row) => ComponentChildren
}

interface Props<Row> {
  readonly rows: ReadonlyArray<Row>
  readonly id: (row: Row) => string
  readonly columns: ReadonlyArray<Column<Row> | false>
  readonly empty?: VNode
}

export const Table = <Row,>({ columns, empty, id, rows }: Props<Row>): VNode => {
  if (rows.length === 0 && empty) return empty
  const shown = columns.filter((column) => column !== false)
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {shown.map((column) => (
              <th key={column.title} scope="col" class={column.class}>
                {column.head ?? column.title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={id(row)}>
              {shown.map((column) => (
                <td key={column.title} class={column.class}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  )
}

export const PAGE_SIZE = "25"

export const Pager = ({ next }: { readonly next: string | undefined }): VNode | null => {
  const { cursor } = route.get().params
  if (!cursor && !next) return null
  return (
    <nav class="pager" aria-label="More results">
      {cursor && (
        <a class="button" href={linkWith({})}>
          Newest
        </a>
      )}
      {next && (
        <a class="button" href={linkWith({ cursor: next })}>
          Older
        </a>
      )}
    </nav>
  )
}
