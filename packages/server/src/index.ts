export { Api } from "./api/Api.js"
export { Problem } from "./api/Problem.js"
export * as Server from "./Server.js"
