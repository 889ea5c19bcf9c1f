import { attemptsOf, type Check } from "./check.js"

export const scanComesFirst: Check = {
  guarantee: "scans come before the converter",
  situations: ["converter ran after a scan", "scan rejected a document"],
  watch: (world, demand) => ({
    began: ({ run, stage }) => {
      if (!world.history.setup.scan || !["validate", "preview", "metadata"].includes(stage)) return
      const stored = world.database.runs.get(run ?? "")
      const passed = stored && attemptsOf(stored, "scan").some(({ outcome }) => outcome === "succeeded")
      demand(
        passed,
        () => `The converter was given the bytes of ${run} to ${stage}, and they have not passed the scan.`
      )
      world.count("converter ran after a scan")
    },
    changed: ({ entries }) => {
      const rejected = entries.some(({ event, stage }) => event === "rejected" && stage === "scan")
      if (rejected) world.count("scan rejected a document")
    }
  })
}
