import { type Check, inputOf } from "./check.js"

export const onlyVerdictsReject: Check = {
  guarantee: "10 infrastructure trouble never rejects",
  watch: (world, demand) => {
    const condemned = new Set<string>()
    const asked = new Set<string>()
    return {
      judged: ({ digest }) => condemned.add(digest),
      asked: (request) => asked.add(request.do),
      changed: ({ after: { run }, attempts, entries }) => {
        const ownChoice = (how: string) =>
          attempts.some(({ attempt, job }) => world.claimOf(job, attempt)?.works[0]?.end?.how === how)
        for (const { event, reason } of entries) {
          if (event === "rejected") {
            const judged = condemned.has(inputOf(run)?.digest ?? "") || ownChoice("task_bad_input")
            demand(judged, () => `${run.id} was rejected (${reason}) with no verdict on its own bytes.`)
          } else if (event === "cancelled") {
            const wanted = asked.has(reason === "replaced" ? "replace" : "cancel") || ownChoice("task_cancel")
            demand(wanted, () => `${run.id} was cancelled (${reason}), and nobody had asked for that.`)
          }
        }
      }
    }
  }
}
