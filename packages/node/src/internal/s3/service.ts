/** Puts the Blobs port together. Importing this loads the AWS client. */
import { Blobs } from "docflow"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { inspectLocal } from "../blobs/inspectLocal.js"
import { openBucket } from "./bucket.js"
import { makeCopies } from "./copies.js"
import type { Location, Options } from "./location.js"
import { checkConditions } from "./probe.js"
import { measure, orMissing, read } from "./reading.js"
import { signUpload } from "./signing.js"
import { objects, remove, removeAll, sweep } from "./upkeep.js"
import { isArtifactOf, put, putArtifact } from "./writing.js"

// Suspended, so that a bad key is a defect of the effect and not an exception.
const checked = <A, E, R>(key: string, use: (key: string) => Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.suspend(() => use(Blobs.checkKey(key)))

export const makeService = Effect.fnUntraced(function* (
  location: Location,
  options: Options
): Effect.fn.Return<Blobs.Service, Blobs.BlobError, Scope.Scope> {
  const bucket = yield* openBucket(location, options)
  yield* checkConditions(bucket)
  const copies = yield* makeCopies(bucket)
  const measureAfresh = (key: string): Effect.Effect<Blobs.BlobInfo, Blobs.BlobError> =>
    Effect.map(orMissing(bucket, key, measure(bucket, key)), ({ info }) => info)

  return {
    location: location.url,
    put: (key, content) => checked(key, () => put(bucket, key, Blobs.streamOf(content))),
    putArtifact: (key, content, source) => checked(key, () => putArtifact(bucket, key, content, source)),
    findArtifact: (key, source) =>
      Effect.map(
        checked(key, () => measure(bucket, key)),
        (found) => (found && isArtifactOf(source, found) ? Option.some(found.info) : Option.none())
      ),
    inspect: (key) =>
      Effect.flatMap(checked(key, copies.measured), (known) => (known ? Effect.succeed(known) : measureAfresh(key))),
    inspectLocal,
    read: (key, range) => Stream.suspend(() => read(bucket, Blobs.checkKey(key), range)),
    localFile: (key) => checked(key, copies.localFile),
    remove: (key) =>
      Effect.zipRight(
        checked(key, () => remove(bucket, key)),
        copies.forget((each) => each === key)
      ),
    list: (prefix) =>
      Stream.filter(
        Stream.suspend(() => objects(bucket, prefix && Blobs.checkPrefix(prefix))),
        ({ key }) => Blobs.isKey(key)
      ),
    removeAll: (prefix) =>
      Effect.suspend(() => {
        const start = Blobs.checkPrefix(prefix)
        return Effect.zipRight(
          removeAll(bucket, start),
          copies.forget((key) => key.startsWith(start))
        )
      }),
    sweep: (given) => sweep(bucket, given),
    signUpload: (key, given) => checked(key, () => signUpload(bucket, key, given)),
    pathOf: (key) => void Blobs.checkKey(key)
  }
})
