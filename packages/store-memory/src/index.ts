export * as MemoryBlobs from "./MemoryBlobs.js"
