/** Chooses the page. */
import type { VNode } from "preact"
import { useCell } from "./lib/cell.js"
import { type Route, route } from "./lib/route.js"
import { may, session } from "./lib/session.js"
import type { Call } from "./lib/types.js"
import { CronPage } from "./pages/CronPage.js"
import { DeadLettersPage } from "./pages/DeadLettersPage.js"
import { DocumentPage } from "./pages/DocumentPage.js"
import { DocumentsPage } from "./pages/DocumentsPage.js"
import { JobPage } from "./pages/JobPage.js"
import { JobsPage } from "./pages/JobsPage.js"
import { OverviewPage } from "./pages/OverviewPage.js"
import { SignInPage } from "./pages/SignInPage.js"
import { Page } from "./parts/Page.js"
import { Shell, type Tab } from "./parts/Shell.js"
import { Empty } from "./parts/States.js"

interface Section extends Tab {
  /** Any one of these calls opens it. */
  readonly needs: ReadonlyArray<Call>
  readonly List: (props: Route) => VNode
  readonly One?: (props: { readonly id: string }) => VNode
}

const SECTIONS: ReadonlyArray<Section> = [
  { page: "overview", label: "Overview", needs: ["overview"], List: OverviewPage },
  { page: "documents", label: "Documents", needs: ["list", "submit"], List: DocumentsPage, One: DocumentPage },
  { page: "dead-letters", label: "Dead letters", needs: ["deadLetters.list"], List: DeadLettersPage },
  { page: "jobs", label: "Jobs", needs: ["jobs.list"], List: JobsPage, One: JobPage },
  { page: "cron", label: "Cron", needs: ["cron.list"], List: CronPage }
]

const contentOf = (section: Section | undefined, at: Route): VNode => {
  if (section) return section.One && at.id ? <section.One key={at.id} id={at.id} /> : <section.List {...at} />
  return (
    <Page title="Not found">
      <Empty title="There is no such page">The address is wrong, or this token may not see it.</Empty>
    </Page>
  )
}

export const App = (): VNode | null => {
  const [now, at] = [useCell(session), useCell(route)]
  if (now.state === "checking") return null
  if (now.state === "out") return <SignInPage message={now.message} />
  const open = SECTIONS.filter(({ needs }) => needs.some(may))
  const section = at.page === "" ? open[0] : open.find(({ page }) => page === at.page)
  return (
    <Shell me={now.me} tabs={open} current={section?.page}>
      {contentOf(section, at)}
    </Shell>
  )
}
