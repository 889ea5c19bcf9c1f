export * as Embedded from "./Embedded.js"
export * as PgStore from "./PgStore.js"
export * as PgTransaction from "./PgTransaction.js"
