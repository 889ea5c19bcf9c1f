/** Lineage, rebuilds and the doctor's findings as lines for a person. */
import { Doctor, Reprocess, type Verification } from "docflow"
import { count, type Fields, pairs } from "./text.js"

const condition = ({ bytes, condition, digest, found, remedy }: Verification.Checked): Fields => ({
  digest,
  bytes,
  condition,
  found,
  remedy
})

export const lineage = ({ artifacts, document, input, inputVersion }: Verification.Report): Array<string> => {
  const identity = { document, input_version: inputVersion }
  return [
    pairs({ ...identity, input: input.key, ...condition(input) }),
    ...artifacts.map((artifact) => {
      const { attempt, key, stage, transform } = artifact
      return pairs({ ...identity, stage, attempt, transform, artifact: key, ...condition(artifact) })
    })
  ]
}

export const outcome = ({ document, run, skipped, stages }: Reprocess.Outcome): string =>
  [pairs({ document, rebuild: run, skipped }), pairs({ ...stages })].filter(Boolean).join(" ")

const SKIPS: Readonly<Record<Reprocess.Skip, string>> = {
  up_to_date: "already up to date.",
  not_completed: 'not completed. "docflow retry <doc>" resumes one that has failed.',
  underway: "being rebuilt already.",
  failed: 'a rebuild has failed. "docflow retry <doc>" tries it again.',
  rejected: "a stage has rejected the input. Replace the document, or give that stage a new transform.",
  busy: "clean-up is removing one of its files. Try again shortly."
}

export const summary = ({ matched, skipped, started }: Reprocess.Summary, dryRun: boolean): Array<string> => [
  `${dryRun ? "Would start" : "Started"} ${count(started, "rebuild")} among ${count(matched, "document")}.${started > 0 && !dryRun ? " A worker runs them." : ""}`,
  ...Reprocess.Skip.literals.flatMap((skip) => (skipped[skip] ? [`Skipped ${skipped[skip]}: ${SKIPS[skip]}`] : []))
]

export const diagnosis = ({ checked, findings }: Doctor.Report): Array<string> =>
  Doctor.Check.literals.flatMap((check) => {
    const own = findings.filter((finding) => finding.check === check)
    if (own.length === 0) return [pairs({ check, result: checked.includes(check) ? "ok" : "not_checked" })]
    return own.flatMap(({ count, examples, level, message, remedy }) => [
      pairs({ check, result: level, count, examples: examples?.join() }),
      `  ${message}`,
      `  Remedy: ${remedy}`
    ])
  })
