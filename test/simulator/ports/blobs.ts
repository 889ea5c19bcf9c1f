/** One process's view of the blobs. */
import { Blobs } from "docflow"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Stream from "effect/Stream"
import { runSyncExit } from "../world/database.js"
import type { Host } from "../world/host.js"
import type { World } from "../world/world.js"
import { call, type Port } from "./call.js"

export const blobsPort: Port = {
  name: "blobs",
  calls: { put: 2, putArtifact: 2, findArtifact: 2, localFile: 3, inspect: 3, read: 3, remove: 1 },
  faults: ["disk_full", "blobs_unavailable"],
  losesReplies: true
}

const blobError = (how: string) =>
  Exit.fail(new Blobs.BlobError({ reason: how === "disk_full" ? how : "blobs_unavailable", message: how }))

export const mount = (world: World, host: Host): Blobs.Service => {
  const { blobs } = world
  // The memory blobs need no service, and neither does any content that a history hands in.
  const send = <A, E, R>(name: string, effect: Effect.Effect<A, E, R>, writes?: string) =>
    call<A, E | Blobs.BlobError>(world, host, {
      name: `blobs.${name}`,
      fail: blobError,
      perform: () => {
        const exit = runSyncExit(effect as Effect.Effect<A, E>)
        if (writes !== undefined) world.announce("blobChanged", { key: writes })
        return exit
      }
    })
  const list = (prefix: string) => Stream.flattenChunks(send("read", Stream.runCollect(blobs.list(prefix))))
  return {
    location: blobs.location,
    pathOf: blobs.pathOf,
    put: (key, content) => send("put", blobs.put(key, content), key),
    putArtifact: (key, content, source) => send("putArtifact", blobs.putArtifact(key, content, source), key),
    remove: (key) => send("remove", blobs.remove(key), key),
    removeAll: (prefix) => Stream.runForEach(list(prefix), ({ key }) => send("remove", blobs.remove(key), key)),
    sweep: (options) => send("remove", blobs.sweep(options)),
    list,
    findArtifact: (key, source) => send("findArtifact", blobs.findArtifact(key, source)),
    inspect: (key) => send("inspect", blobs.inspect(key)),
    localFile: (key) => send("localFile", blobs.localFile(key)),
    read: (key, range) => {
      const bytes = Effect.flatMap(blobs.localFile(key), (path) => Effect.fromNullable(blobs.readLocalFile(path)))
      return Stream.map(send("read", Effect.catchTag(bytes, "NoSuchElementException", Effect.die)), (all) =>
        all.subarray(range?.start, range && range.end + 1)
      )
    }
  }
}
