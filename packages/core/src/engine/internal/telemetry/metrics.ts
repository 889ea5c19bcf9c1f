/** The engine's metrics. Every label is a name from a plan or one of a closed set, so the series are few. */

import * as Metric from "effect/Metric"
import * as MetricBoundaries from "effect/MetricBoundaries"
import * as MetricKey from "effect/MetricKey"
import type * as MetricKeyType from "effect/MetricKeyType"
import * as MetricLabel from "effect/MetricLabel"

type Labels = Readonly<Record<string, string>>
export type Update = (value: number) => void
export type Family = (labels: Labels) => Update

/** `Metric.tagged` would hash its labels on every update. This finds the series once. */
const family =
  (key: MetricKey.MetricKey<MetricKeyType.MetricKeyType<number, unknown>>): Family =>
  (labels) => {
    const tags = Object.entries(labels).map(([name, value]) => MetricLabel.make(name, value))
    return Metric.globalMetricRegistry.get(MetricKey.taggedWithLabels(key, tags)).update
  }

const counter = (name: string, description: string): Family =>
  family(MetricKey.counter(name, { description, incremental: true }))
const gauge = (name: string, description: string): Family => family(MetricKey.gauge(name, { description }))
const histogram = (name: string, bounds: ReadonlyArray<number>, description: string): Family =>
  family(MetricKey.histogram(name, MetricBoundaries.fromIterable(bounds), description))

const SECONDS = [0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900, 3600]

export const queueDelay = histogram("docflow_queue_delay_seconds", SECONDS, "From a job falling due to its claim.")
export const duration = histogram("docflow_attempt_duration_seconds", SECONDS, "How long a handler ran.")
export const attemptNumber = histogram(
  "docflow_attempt_number",
  [1, 2, 3, 5, 10, 20],
  "Which of its job's attempts each was."
)
export const attempts = counter("docflow_attempts_total", "Attempts whose outcome has committed.")
export const runsEnded = counter("docflow_runs_ended_total", "Runs that an attempt has ended.")

export const queueJobs = gauge("docflow_queue_jobs", "Jobs that are due, scheduled or running.")
export const queueWait = gauge("docflow_queue_wait_seconds", "How long the oldest due job has waited.")
export const deadLetters = gauge("docflow_dead_letters", "Failed runs that have been neither retried nor dismissed.")
export const databaseUp = gauge("docflow_database_up", "1 if the other gauges could be read, and 0 if they are stale.")
