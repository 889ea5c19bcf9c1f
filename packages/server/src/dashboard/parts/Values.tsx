/** Small values that look the same on every page. */
import type { ComponentChildren, VNode } from "preact"
import * as Format from "../lib/format.js"

const TONES = {
  good: ["completed", "succeeded", "active", "intact", "confirmed", "accepted"],
  busy: ["running"],
  warn: ["retrying", "temporary_failure", "worker_lost", "paused", "held", "overdue"],
  bad: ["failed", "exhausted", "discarded", "missing", "damaged", "refused"],
  refused: ["rejected"],
  plain: ["cancelled"],
  idle: ["waiting", "scheduled"]
}

export const toneOf = (state: string, otherwise = "plain"): string =>
  Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? otherwise

export const Status = ({ state }: { readonly state: string }): VNode => (
  <span class={`status ${toneOf(state)}`}>{Format.words(state)}</span>
)

export const Badge = ({ state }: { readonly state: string }): VNode => (
  <span class={`status badge ${toneOf(state)}`}>{Format.words(state)}</span>
)

export const None = (): VNode => <span class="faint">–</span>

export const Count = ({ value }: { readonly value: number }): VNode => (
  <span class={value === 0 ? "faint" : undefined}>{Format.count(value)}</span>
)

export const Time = ({ at }: { readonly at: string | undefined }): VNode =>
  at === undefined ? (
    <None />
  ) : (
    <time dateTime={at} title={Format.moment(at)}>
      {Format.relative(at)}
    </time>
  )

/** A line of main text over a quieter one. */
export const Stacked = (props: { readonly under: ComponentChildren; readonly children: ComponentChildren }): VNode => (
  <div class="stacked">
    <div class="clip">{props.children}</div>
    <div class="clip small muted">{props.under}</div>
  </div>
)

/** Leaves out those with no value. */
export const Facts = ({ facts }: { readonly facts: Readonly<Record<string, ComponentChildren>> }): VNode => (
  <dl class="facts">
    {Object.entries(facts).map(
      ([name, value]) =>
        value !== undefined && (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        )
    )}
  </dl>
)

export const Json = ({ value }: { readonly value: unknown }): VNode => <pre>{JSON.stringify(value, null, 2)}</pre>
