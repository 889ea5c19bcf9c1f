import { render } from "preact"
import { App } from "./App.js"
import { resume } from "./lib/signIn.js"

void resume()
render(<App />, document.body)
