export * as FileBlobs from "./FileBlobs.js"
export * as WebhookNotifier from "./WebhookNotifier.js"
