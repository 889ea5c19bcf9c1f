import * as Runtime from "effect/Runtime"
import * as Tool from "../Tool.js"
import { type Abortable, makeRunner } from "./internal/bridge.js"

/** `Tool.run`. It rejects with an outcome, which a handler can let pass. Give it the attempt's signal. */
export const runTool = (command: Tool.Command, options?: Abortable): Promise<Tool.Result> =>
  makeRunner(Runtime.defaultRuntime, "The tool was stopped.").run(() => Tool.run(command), options)
