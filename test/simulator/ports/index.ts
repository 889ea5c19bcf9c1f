import { blobsPort } from "./blobs.js"
import { type Port, REPLY_LOST, SLOW } from "./call.js"
import { converterPort } from "./converter.js"
import { notifierPort } from "./notifier.js"
import { storePort } from "./store.js"
import { tasksPort } from "./tasks.js"

/** A port that is listed here gets faults at each of its calls, and a count of each. */
export const PORTS: ReadonlyArray<Port> = [storePort, blobsPort, converterPort, notifierPort, tasksPort]

export const faultsOf = ({ faults, losesReplies }: Port) => [...faults, SLOW, ...(losesReplies ? [REPLY_LOST] : [])]
