/** Stacked bars over time. Positions are percentages, so nothing is measured. */
import type { VNode } from "preact"
import { useState } from "preact/hooks"
import { sum } from "../lib/format.js"
import { Panel } from "./Page.js"

export interface Series {
  readonly name: string
  readonly tone: string
  readonly values: ReadonlyArray<number>
}

interface Props {
  readonly title: string
  readonly note: string
  /** One for each step. */
  readonly labels: ReadonlyArray<string>
  readonly series: ReadonlyArray<Series>
  readonly format: (value: number) => string
  /** The axis is round in the largest of these that the data reaches. */
  readonly units?: ReadonlyArray<number>
}

const percent = (share: number): string => `${100 * share}%`

/** A round number at or above `most`, whose half is whole. */
const ceilingOf = (most: number, units: ReadonlyArray<number>): number => {
  const unit = units.findLast((size) => most >= size) ?? 1
  const power = unit * 10 ** Math.floor(Math.log10(Math.max(most / unit, 1)))
  return power * ([2, 4, 6, 8].find((factor) => factor * power >= most) ?? 10)
}

const totalAt = (series: ReadonlyArray<Series>, step: number): number =>
  sum(series.map(({ values }) => values[step] ?? 0))

const barsOf = (series: ReadonlyArray<Series>, top: number): Array<VNode> =>
  series.flatMap(({ name, tone, values }, index) =>
    values.flatMap((value, step) =>
      value === 0
        ? []
        : [
            <rect
              key={`${name}${step}`}
              class={tone}
              x={percent((step + 0.14) / values.length)}
              width={percent(0.72 / values.length)}
              y={percent(1 - totalAt(series.slice(0, index + 1), step) / top)}
              height={percent(value / top)}
            />
          ]
    )
  )

export const Sparkline = ({ series }: Pick<Props, "series">): VNode => (
  <svg class="bars sparkline" aria-hidden="true">
    {barsOf(series, Math.max(1, ...(series[0]?.values ?? []).map((_, step) => totalAt(series, step))))}
  </svg>
)

export const Chart = ({ format, labels, note, series, title, units = [] }: Props): VNode => {
  const [step, setStep] = useState<number | undefined>(undefined)
  const top = ceilingOf(Math.max(...labels.map((_, at) => totalAt(series, at))), units)
  const last = labels.length - 1
  const point = (at: number): void => setStep(Math.min(Math.max(Math.floor(at), 0), last))
  const reading = (values: ReadonlyArray<number>): string => (step === undefined ? "" : format(values[step] ?? 0))
  const legend = series.map(({ name, tone, values }) => (
    <span key={name} class={`status small ${tone}`}>{`${name} ${reading(values)}`}</span>
  ))
  return (
    <Panel title={title} note={step === undefined ? note : labels[step]} actions={legend}>
      <div class="chart">
        <div class="y">
          {[top, top / 2, 0].map((value) => (
            <span key={value}>{value === 0 ? 0 : format(value)}</span>
          ))}
        </div>
        <div
          role="slider"
          tabIndex={0}
          aria-label={title}
          aria-valuemax={last}
          aria-valuenow={step ?? last}
          aria-valuetext={[
            labels[step ?? last],
            ...series.map(({ name, values }) => `${name} ${reading(values)}`)
          ].join(", ")}
          onFocus={() => point(step ?? last)}
          onBlur={() => setStep(undefined)}
          onKeyDown={({ key }) => point((step ?? last) + Number(key === "ArrowRight") - Number(key === "ArrowLeft"))}
          onPointerMove={({ currentTarget, offsetX }) => point((offsetX / currentTarget.clientWidth) * labels.length)}
          onPointerLeave={() => setStep(undefined)}
        >
          <svg class="bars" aria-hidden="true">
            {["0%", "50%", "100%"].map((y) => (
              <line key={y} x2="100%" y1={y} y2={y} />
            ))}
            {step !== undefined && (
              <rect class="cursor" x={percent(step / labels.length)} width={percent(1 / labels.length)} height="100%" />
            )}
            {barsOf(series, top)}
          </svg>
        </div>
        <div class="x">
          {[0, 1, 2, 3, 4].map((quarter) => (
            <span key={quarter}>{labels[Math.round((quarter * last) / 4)]}</span>
          ))}
        </div>
      </div>
    </Panel>
  )
}
