/** What a drain needs from the kit's Layer. */
import type { Reader } from "docflow"
import * as Context from "effect/Context"
import type { Observer } from "./observer.js"
import type { Time } from "./time.js"

export interface Service {
  /** @internal */
  readonly time: Time
  /** @internal */
  readonly observer: Observer
  /** @internal Beneath the faults, which neither fail nor count its calls. */
  readonly reader: Reader.Service
  /** @internal When a call to the Store or the Reader was last made to fail. */
  readonly lastStoreFault: () => number
}

export class Rig extends Context.Tag("docflow/testing/Rig")<Rig, Service>() {}
