export * as FileBlobs from "./FileBlobs.js"
export * as FixtureConverter from "./FixtureConverter.js"
export * as NodeConverter from "./NodeConverter.js"
export * as WebhookNotifier from "./WebhookNotifier.js"
