/** What every page has around it. */
import type { ComponentChildren, VNode } from "preact"
import { useEvents } from "../lib/events.js"
import { linkTo } from "../lib/route.js"
import { may, signOut } from "../lib/session.js"
import type { Me } from "../lib/types.js"
import { focusHeading } from "./Page.js"
import { ThemeSwitch } from "./ThemeSwitch.js"
import { Toasts } from "./Toasts.js"

export interface Tab {
  readonly page: string
  readonly label: string
}

interface Props {
  readonly me: Me
  readonly tabs: ReadonlyArray<Tab>
  readonly current: string | undefined
  readonly children: ComponentChildren
}

export const Brand = (): VNode => (
  <span class="brand">
    <img src="assets/icon.svg" alt="" width="20" height="20" />
    docflow
  </span>
)

const Connection = (): VNode => {
  const state = useEvents()
  return (
    <span class={`status ${state === "live" ? "good" : "warn"}`} role="status">
      {state}
    </span>
  )
}

export const Shell = ({ children, current, me, tabs }: Props): VNode => (
  <>
    <button type="button" class="skip" onClick={focusHeading}>
      Skip to content
    </button>
    <header class="top">
      <Brand />
      <nav aria-label="Pages">
        {tabs.map(({ label, page }) => (
          <a key={page} href={linkTo(page)} aria-current={page === current && "page"}>
            {label}
          </a>
        ))}
      </nav>
      <div class="account">
        {may("events") && <Connection />}
        <span class="muted clip" title={`Roles: ${me.roles.join(", ")}`}>
          {me.tenant === undefined ? me.name : `${me.name} · ${me.tenant}`}
        </span>
        <ThemeSwitch />
        <button type="button" class="quiet" onClick={signOut}>
          Sign out
        </button>
      </div>
    </header>
    <main>{children}</main>
    <Toasts />
  </>
)
