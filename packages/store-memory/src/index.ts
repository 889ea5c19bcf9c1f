export * as MemoryBlobs from "./MemoryBlobs.js"
export * as MemoryStore from "./MemoryStore.js"
