import * as Cli from "./Cli.js"

Cli.main(process.argv.slice(2))
