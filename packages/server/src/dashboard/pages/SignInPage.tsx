import type { VNode } from "preact"
import { signIn } from "../lib/signIn.js"
import { Brand } from "../parts/Shell.js"

const submit = (event: Event & { readonly currentTarget: HTMLFormElement }): void => {
  event.preventDefault()
  void signIn(String(new FormData(event.currentTarget).get("token")).trim())
}

export const SignInPage = ({ message }: { readonly message: string | undefined }): VNode => (
  <main class="sign-in">
    <form class="panel" method="post" onSubmit={submit}>
      <h1>
        <Brand />
      </h1>
      <label class="field">
        Token
        <input name="token" type="password" required autocomplete="current-password" />
      </label>
      {message && (
        <p class="notice bad" role="alert">
          {message}
        </p>
      )}
      <button type="submit" class="primary">
        Sign in
      </button>
      <p class="small muted">
        <code>docflow serve</code> shows a token at its first start, and <code>docflow tokens</code> makes more. This
        browser keeps it until you sign out.
      </p>
    </form>
  </main>
)
