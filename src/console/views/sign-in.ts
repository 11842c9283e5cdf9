import { type Api, token } from '../api.ts';
import { labelled } from '../controls.ts';
import { type Child, h, on } from '../dom.ts';
import { heading, link, problem, row } from '../parts.ts';

export async function signInView(api: Api, error: string | undefined, signedIn: () => void): Promise<Child> {
  const { oidc } = await api.call('GET /sign-in');
  const input = h('input', { type: 'password', required: true, autocomplete: 'off', pattern: '\\s*[!-~]+\\s*' });
  const form = h(
    'form',
    { class: 'card stack sign-in' },
    heading('Sign in'),
    error && problem(error),
    oidc && row(link(oidc, 'Sign in with your organisation', 'button primary')),
    labelled('Token', input, '`slipway serve` prints one when it starts. This tab keeps it until it is closed.'),
    row(h('button', { class: oidc ? undefined : 'primary' }, 'Sign in')),
  );
  return on(form, 'submit', () => {
    token.set(input.value.trim());
    signedIn();
  });
}
