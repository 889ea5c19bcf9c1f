/** What a drain needs from the kit's Layer. */
import type { Reader } from "docflow"
import * as Context from "effect/Context"
import type { Observer } from "./observer.js"
import type { Time } from "./time.js"

export interface Service {
  readonly time: Time
  readonly observer: Observer
  /** Beneath the faults, which neither fail nor count its calls. */
  readonly reader: Reader.Service
  /** When a call to the Store or the Reader was last made to fail. */
  readonly lastStoreFault: () => number
}

export class Rig extends Context.Tag("docflow/testing/Rig")<Rig, Service>() {}
