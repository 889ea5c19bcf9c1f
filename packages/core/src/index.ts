export * as Blobs from "./documents/Blobs.js"
export * as Converter from "./documents/Converter.js"
export * as Notifier from "./documents/Notifier.js"
