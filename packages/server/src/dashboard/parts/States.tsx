/** What stands in for data that is loading, absent or out of reach. */
import type { ComponentChildren, VNode } from "preact"
import type { Live } from "../lib/live.js"

export const Empty = ({
  children,
  title
}: {
  readonly title: string
  readonly children?: ComponentChildren
}): VNode => (
  <div class="empty">
    <strong>{title}</strong>
    {children && <p>{children}</p>}
  </div>
)

interface Props<A> {
  readonly live: Live<A>
  readonly children: (data: A) => ComponentChildren
}

export const Loaded = <A,>({ children, live: { data, error } }: Props<A>): VNode => (
  <>
    {error !== undefined && (
      <p class={`notice ${data === undefined ? "bad" : "warn"}`} role="alert">
        {error} {data !== undefined && "This is the last that could be read."}
      </p>
    )}
    {data !== undefined && children(data)}
    {data === undefined && error === undefined && (
      <div class="loading" role="status" aria-label="Loading">
        <i />
        <i />
        <i />
      </div>
    )}
  </>
)
