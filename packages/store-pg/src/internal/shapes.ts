/** Checks the replies that workers get in bulk against their Schemas, at a tenth of the cost of decoding them. */
import * as Schema from "effect/Schema"
import type * as AST from "effect/SchemaAST"

type Test = (value: unknown) => boolean

const tupleTest = ({ elements, rest: [rest] }: AST.TupleType): Test => {
  const tests = elements.map(({ type }) => testOf(type))
  const further = rest && testOf(rest.type)
  return (value) =>
    Array.isArray(value) &&
    value.length >= tests.length &&
    value.every((each, index) => (tests[index] ?? further)?.(each))
}

const structTest = ({ indexSignatures: [other], propertySignatures }: AST.TypeLiteral): Test => {
  const fields = propertySignatures.map(({ name, type }) => ({ name, test: testOf(type) }))
  const further = other && testOf(other.type)
  return (value) =>
    typeof value === "object" &&
    value !== null &&
    fields.every(({ name, test }) => test(Reflect.get(value, name))) &&
    (further === undefined || Object.values(value).every(further))
}

/** What it does not know, it fails. */
const testOf = (ast: AST.AST): Test => {
  switch (ast._tag) {
    case "UnknownKeyword":
      return () => true
    case "UndefinedKeyword":
      return (value) => value === undefined
    case "StringKeyword":
      return (value) => typeof value === "string"
    case "NumberKeyword":
      return (value) => typeof value === "number"
    case "BooleanKeyword":
      return (value) => typeof value === "boolean"
    case "Literal":
      return (value) => value === ast.literal
    case "Union":
      return ast.types.map(testOf).reduceRight((others, test) => (value) => test(value) || others(value))
    case "TupleType":
      return tupleTest(ast)
    case "TypeLiteral":
      return structTest(ast)
    default:
      return () => false
  }
}

/** A reply that does not fit is a bug, or a schema changed by hand, so it throws, with the decoder's own account. */
export const checker = <A>(schema: Schema.Schema<A>): ((json: unknown) => A) => {
  const test = testOf(schema.ast)
  const fits = (json: unknown): json is A => test(json)
  const decode = Schema.decodeUnknownSync(schema)
  return (json) => (fits(json) ? json : decode(json))
}
