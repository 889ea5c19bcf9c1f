import { type Check, label } from "./check.js"

export const forgottenSetting: Check = {
  guarantee: "11 a forgotten setting loses nothing",
  watch: (_world, demand) => {
    let hasWebhook = false
    return {
      opened: ({ host, mismatched }) => {
        demand(!mismatched, () => "A process started with blobs and a database that do not belong together.")
        hasWebhook ||= host.spec.webhook
      },
      changed: ({ claimed, host }) => {
        for (const job of hasWebhook && !host.spec.webhook ? claimed : []) {
          demand(!/notify|announce/.test(job.stage), () => `${host.name} has no webhook, and claimed ${label(job)}.`)
        }
      }
    }
  }
}
