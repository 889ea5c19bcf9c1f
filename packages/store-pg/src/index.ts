export * as Embedded from "./Embedded.js"
