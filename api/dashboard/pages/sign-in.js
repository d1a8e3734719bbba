import { useAction } from "../core/loading.js";
import { signIn } from "../core/session.js";
import { Problem } from "../ui/basics.js";
import { Field, submitting } from "../ui/forms.js";
import { html, useEffect } from "../vendor/preact.js";

export function SignInPage() {
  const action = useAction(({ key }) => signIn(key));
  useEffect(() => {
    document.title = "Sign in · Fragline";
  }, []);
  return html`
    <main class="sign-in">
      <form class="card stack" onSubmit=${submitting(action.run)}>
        <h1 class="brand"><img src="dashboard/icon.svg" alt="" />Fragline</h1>
        <${Field} label="API key" name="key" type="password" autocomplete="current-password"
          placeholder="ef_…" required autofocus />
        <${Problem} error=${action.error} />
        <button class="primary" aria-busy=${action.isBusy}>Sign in</button>
        <small>
          The server printed a key when it first started. To make another, run this beside it:
          ${" "}<code>fragline keys create</code>
        </small>
      </form>
    </main>`;
}
