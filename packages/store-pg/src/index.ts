export * as Embedded from "./Embedded.js"
export * as PgStore from "./PgStore.js"
