/** A page's heading, and the panels under it. */
import type { ComponentChildren, VNode } from "preact"
import { useEffect } from "preact/hooks"

interface Props {
  readonly title: string
  /** Beside the title. */
  readonly note?: ComponentChildren
  readonly actions?: ComponentChildren
  readonly children: ComponentChildren
}

export const focusHeading = (): void => document.querySelector("h1")?.focus()

export const Page = ({ actions, children, note, title }: Props): VNode => {
  useEffect(() => {
    document.title = `${title} · docflow`
  }, [title])
  // The link that led here is gone, and would take the keyboard's place with it.
  useEffect(() => {
    if (document.activeElement === document.body) focusHeading()
  }, [])
  return (
    <>
      <div class="heading">
        <h1 tabIndex={-1}>{title}</h1>
        {note}
        <div class="actions">{actions}</div>
      </div>
      {children}
    </>
  )
}

export const Panel = ({ actions, children, note, title }: Props): VNode => (
  <section class="panel" aria-label={title}>
    <header>
      <h2>{title}</h2>
      {note && <span class="muted">{note}</span>}
      <div class="actions">{actions}</div>
    </header>
    {children}
  </section>
)
