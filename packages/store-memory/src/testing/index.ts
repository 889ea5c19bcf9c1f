export * as StoreConformance from "./StoreConformance.js"
