/** Every attempt and action in order, with a bar for when each attempt ran. */
import type { VNode } from "preact"
import { useState } from "preact/hooks"
import { counted, duration, moment, second, words } from "../lib/format.js"
import type { Entry } from "../lib/types.js"
import { Empty } from "./States.js"
import { Status, toneOf } from "./Values.js"

const AT_FIRST = 100

type Attempt = Extract<Entry, { event: "attempt" }>

/** From 0 to 1. */
type Scale = (at: string) => number

const startOf = (entry: Entry): string => (entry.event === "attempt" ? entry.startedAt : entry.at)

const Clock = ({ at }: { readonly at: string }): VNode => (
  <time class="muted" dateTime={at} title={moment(at)}>
    {second(at)}
  </time>
)

const AttemptRow = ({ entry, scale }: { readonly entry: Attempt; readonly scale: Scale }): VNode => {
  const { at, attempt, durationMs, item, message, outcome, reason, retryInMs, stage, startedAt } = entry
  const facts = { worker: entry.worker, job: entry.job, ...entry.notes }
  return (
    <details>
      <summary class="row">
        <Clock at={startedAt} />
        <span class="clip">
          <strong>{stage}</strong>{" "}
          <span class="muted">{item === undefined ? `#${attempt}` : `item ${item} #${attempt}`}</span>
        </span>
        <Status state={outcome} />
        <span class="track extra">
          <i class={toneOf(outcome)} style={{ "--from": scale(startedAt), "--to": scale(at) }} />
        </span>
        <span class="end muted">{durationMs === undefined ? "" : duration(durationMs)}</span>
        {(reason ?? message) && (
          <span class="remark">
            {reason && <code>{reason}</code>} {message}{" "}
            {retryInMs !== undefined && `Next try after ${duration(retryInMs)}.`}
          </span>
        )}
      </summary>
      <div class="row">
        <code class="remark">
          {Object.entries(facts)
            .flatMap(([name, value]) => (value === undefined ? [] : `${name}=${value}`))
            .join("\n")}
        </code>
      </div>
    </details>
  )
}

const EventRow = ({ entry }: { readonly entry: Exclude<Entry, Attempt> }): VNode => {
  const { actor, at, event, inputVersion = 1, message, reason, stage } = entry
  return (
    <div class="row event">
      <Clock at={at} />
      <span class="remark">
        <strong class={toneOf(event)}>{words(event)}</strong>
        {event === "started" && inputVersion > 1 && ` input version ${inputVersion}`}
        {stage && ` at ${stage}`}
        {actor && ` by ${actor}`} {reason && <code>{reason}</code>} {message}
      </span>
    </div>
  )
}

export const Timeline = ({ history }: { readonly history: ReadonlyArray<Entry> }): VNode => {
  const [all, setAll] = useState(false)
  if (history.length === 0) return <Empty title="Nothing has happened yet" />
  const hidden = all ? 0 : Math.max(history.length - AT_FIRST, 0)
  const shown = history.slice(hidden).toSorted((a, b) => startOf(a).localeCompare(startOf(b)))
  const attempts = shown.filter((entry) => entry.event === "attempt")
  const from = Date.parse(attempts[0]?.startedAt ?? "")
  const span = attempts.reduce((most, { at }) => Math.max(most, Date.parse(at) - from), 1)
  const scale: Scale = (at) => (Date.parse(at) - from) / span
  return (
    <ol class="timeline">
      {hidden > 0 && (
        <li class="pager">
          <button type="button" onClick={() => setAll(true)}>
            Show {counted(hidden, "earlier step")}
          </button>
        </li>
      )}
      {shown.map((entry) => (
        <li key={JSON.stringify(entry)}>
          {entry.event === "attempt" ? <AttemptRow entry={entry} scale={scale} /> : <EventRow entry={entry} />}
        </li>
      ))}
    </ol>
  )
}
