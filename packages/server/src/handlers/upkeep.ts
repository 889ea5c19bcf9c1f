import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type { Retention } from "docflow"
import { Api } from "../api/Api.js"
import { Why } from "../api/common.js"
import { Cleaning, Reprocessing, Retaining } from "../api/upkeep.js"
import { act, call, within } from "./calling.js"

const periodOf = (ms: number | null | undefined): Retention.Period | undefined => (ms === null ? "forever" : ms)

export const upkeep = HttpApiBuilder.group(Api, "upkeep", (handlers) =>
  handlers
    .handleRaw("delete", ({ path, urlParams }) =>
      act(Why, (docflow, why) => docflow.delete(path.document, why), urlParams)
    )
    .handleRaw("deleteTenant", ({ path }) => act(Why, ({ deleteTenant }, why) => deleteTenant(path.tenant, why)))
    .handleRaw("cleanup", () =>
      act(Cleaning, ({ cleanup }, { olderThanMs, ...options }) => cleanup({ ...options, olderThan: olderThanMs }))
    )
    .handleRaw("reprocess", () =>
      act(Reprocessing, (docflow, { tenant, ...request }) => within(docflow, { tenant }).reprocess(request))
    )
    .handle("retention", () => call(({ retention }) => retention.get))
    .handleRaw("retain", () =>
      act(Retaining, ({ retention }, { documentsMs, replacedMs, ...why }) =>
        retention.set({ replaced: periodOf(replacedMs), documents: periodOf(documentsMs) }, why)
      )
    )
)
