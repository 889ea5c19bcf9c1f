/** Effect's metrics in Prometheus's text format, version 0.0.4. */
import * as Arr from "effect/Array"
import type * as MetricKeyType from "effect/MetricKeyType"
import type * as MetricPair from "effect/MetricPair"
import * as MetricState from "effect/MetricState"
import * as Option from "effect/Option"

type Pair = MetricPair.MetricPair.Untyped
type Value = number | bigint
type Label = readonly [name: string, value: string]
type Sample = readonly [suffix: string, value: Value, label?: Label]

const identifier = (name: string): string => name.replace(/\W/g, "_").replace(/^(?=\d|$)/, "_")
const oneLine = (text: string): string => text.replaceAll("\\", "\\\\").replaceAll("\n", "\\n")
const numeral = (value: Value): string =>
  String(value)
    .replace(/^Infinity/, "+Inf")
    .replace("-Infinity", "-Inf")

const totals = ({ count, sum }: { readonly count: number; readonly sum: number }): Array<Sample> => [
  ["_sum", sum],
  ["_count", count]
]

const samplesOf = ({ metricKey, metricState: state }: Pair): readonly [type: string, samples: Array<Sample>] => {
  if (MetricState.isHistogramState(state)) {
    const buckets = state.buckets.map(([bound, count]): Sample => ["_bucket", count, ["le", numeral(bound)]])
    return ["histogram", [...buckets, ...totals(state)]]
  }
  if (MetricState.isSummaryState(state)) {
    const quantiles = state.quantiles.map(
      ([quantile, value]): Sample => ["", Option.getOrElse(value, () => Number.NaN), ["quantile", numeral(quantile)]]
    )
    return ["summary", [...quantiles, ...totals(state)]]
  }
  if (MetricState.isFrequencyState(state)) {
    return ["counter", Array.from(state.occurrences, ([word, count]): Sample => ["", count, ["key", word]])]
  }
  if (MetricState.isCounterState(state)) {
    // Effect's counters may fall unless they are incremental, and Prometheus would take a fall for a restart.
    const { incremental } = metricKey.keyType as MetricKeyType.MetricKeyType.Counter<number>
    return [incremental ? "counter" : "gauge", [["", state.count]]]
  }
  return ["gauge", MetricState.isGaugeState(state) ? [["", state.value]] : []]
}

const linesOf = (name: string, pair: Pair): Array<string> =>
  samplesOf(pair)[1].map(([suffix, value, extra]) => {
    const labels = [...pair.metricKey.tags.map((tag): Label => [tag.key, tag.value]), ...(extra ? [extra] : [])]
    const text = labels.map(([key, label]) => `${identifier(key)}="${oneLine(label).replaceAll('"', '\\"')}"`)
    return `${name}${suffix}${text.length > 0 ? `{${text.join(",")}}` : ""} ${numeral(value)}\n`
  })

export const render = (snapshot: ReadonlyArray<Pair>): string => {
  const families = new Map<string, Arr.NonEmptyArray<Pair>>()
  for (const pair of snapshot) {
    const name = identifier(pair.metricKey.name)
    families.set(name, Arr.append(families.get(name) ?? [], pair))
  }
  return Array.from(families, ([name, pairs]) => [
    ...Option.toArray(pairs[0].metricKey.description).map((help) => `# HELP ${name} ${oneLine(help)}\n`),
    `# TYPE ${name} ${samplesOf(pairs[0])[0]}\n`,
    ...pairs.flatMap((pair) => linesOf(name, pair))
  ])
    .flat()
    .join("")
}
