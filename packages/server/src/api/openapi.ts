/** The OpenAPI description. */
import { createRequire } from "node:module"
import * as OpenApi from "@effect/platform/OpenApi"
import { Api } from "./Api.js"
import { PROBLEM_JSON } from "./Problem.js"

const PROBLEM = {
  description: "An error",
  content: { [PROBLEM_JSON]: { schema: { $ref: "#/components/schemas/Problem" } } }
}

/** The library would describe its own errors, which the server turns into problems, and would require every body. */
export const describe = (): OpenApi.OpenAPISpec => {
  const { version } = createRequire(import.meta.url)("docflow/package.json") as { readonly version: string }
  const spec = OpenApi.fromApi(Api.annotateContext(OpenApi.annotations({ title: "docflow", version })))
  for (const operation of Object.values(spec.paths).flatMap((methods) => Object.values(methods))) {
    const successes = Object.entries(operation.responses).filter(([status]) => Number(status) < 400)
    operation.responses = Object.fromEntries([...successes, ["default", PROBLEM]])
    const body = operation.requestBody?.content["application/json"]?.schema
    if (body && "required" in body) Object.assign(operation.requestBody ?? {}, { required: body.required.length > 0 })
  }
  for (const unused of ["HttpApiDecodeError", "Issue", "PropertyKey"]) delete spec.components.schemas[unused]
  return spec
}
