import { it } from "@effect/vitest"
import { MemoryStore } from "docflow/store-memory"
import { StoreConformance } from "docflow/testing"
import { Effect } from "effect"

for (const { name, run } of StoreConformance.cases) it.effect(name, () => Effect.provide(run, MemoryStore.layer()))
