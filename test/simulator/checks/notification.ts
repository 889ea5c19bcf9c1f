import type { Notifier } from "docflow"
import { senderOf } from "../ports/notifier.js"
import { type Check, inputOf } from "./check.js"

export const oneNotification: Check = {
  guarantee: "6 one notification identity",
  watch: (world, demand) => {
    const owners = new Map<string, string>()
    const arrived = new Set<string>()
    const demandPrepared = ({ body, key }: Notifier.Notification) => {
      const { prepared } = senderOf(world, key)
      demand(prepared, () => `${key} was sent, and is not a key that was committed.`)
      demand(prepared?.body === body, () => `${key} was sent with another body than the one that was committed.`)
    }
    return {
      began: ({ notification }) => notification && demandPrepared(notification),
      arrived: (notification) => {
        demandPrepared(notification)
        arrived.add(notification.key)
      },
      changed: ({ after: { results, run } }) => {
        const prepared = (results.finalize ?? results.describe) as Notifier.Notification | null | undefined
        if (run.workflow === "document-stopped" && "describe" in results) {
          const due = world.history.setup.stopEvents && (run.input as { reason: string }).reason !== "replaced"
          demand(due === Boolean(prepared), () => `The event of ${run.id} is ${due ? "missing" : "not wanted"}.`)
        }
        if (!prepared) return
        const { key } = prepared
        demand(run.state !== "completed" || arrived.has(key), () => `${run.id} is completed, and ${key} never arrived.`)
        if (owners.has(key)) return demand(owners.get(key) === run.id, () => `Two runs share the key ${key}.`)
        owners.set(key, run.id)
        const { data, type } = JSON.parse(prepared.body)
        const about = inputOf(run) ? { run: run.id, state: "completed" } : (run.input as { run: string; state: string })
        const right = type === `document.${about.state}` && data.run === about.run && data.document === run.subject?.id
        demand(right, () => `${key} says ${type} of ${data.document}, and is the news of ${run.id}.`)
      },
      shown: ({ status: { document, notification, run } }) => {
        const { finalize, notify } = world.database.runs.get(run)?.results ?? {}
        const key = (finalize as Notifier.Notification | undefined)?.key
        demand(notification?.key === key, () => `${document} shows the key ${notification?.key}, and has ${key}.`)
        if (notification === undefined) return
        const { receipt, state } = notification
        const truthful = notify
          ? state === "confirmed" && receipt
          : state === "attempted" || !arrived.has(notification.key)
        demand(truthful && (notify || state !== "confirmed"), () => `${document} wrongly shows ${key} as ${state}.`)
      }
    }
  }
}
