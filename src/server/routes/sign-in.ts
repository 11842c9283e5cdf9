import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import { findingOf } from '../../model/error.ts';
import * as answers from '../answers.ts';
import { refusal } from '../errors.ts';
import { unauthenticated } from '../identity.ts';
import type { Oidc } from '../oidc.ts';
import { API, type Call, type Route, route, type Services } from '../route.ts';

const COOKIE = 'slipway-sign-in';

function flowOf({ oidc, config: { url } }: Services): {
  oidc: Oidc;
  redirectUri: string;
  cookie(value: string, seconds: number): string;
} {
  if (!oidc || !url)
    throw refusal(
      'NOT_FOUND',
      'This server has no sign-in with OIDC.',
      'Use a token, or set oidc and url in its configuration.',
    );
  const secure = url.startsWith('https:') ? '; Secure' : '';
  return {
    oidc,
    redirectUri: new URL(`${API}/sign-in/callback`, url).href,
    cookie: (value, seconds) =>
      `${COOKIE}=${value}; Path=${API}/sign-in; Max-Age=${seconds}; HttpOnly; SameSite=Lax${secure}`,
  };
}

/** A browser is sent on in any case: to the console with the reason, if `destination` fails. */
async function sendOn({ reply, note }: Call<unknown, unknown>, destination: () => Promise<string>): Promise<string> {
  const location = await destination().catch((error: unknown) => {
    const { code, message } = findingOf(error);
    note.detail = code;
    return `/#error=${encodeURIComponent(message)}`;
  });
  reply.header('location', location);
  return '';
}

const redirecting = { method: 'GET', access: 'public', status: 302, produces: 'text/plain' } as const;

export const SIGN_IN_ROUTES: readonly Route[] = [
  route({
    name: 'get-sign-in',
    method: 'GET',
    path: '/sign-in',
    access: 'public',
    summary: 'Where a browser can sign in.',
    answer: answers.signIn,
    handle: ({ services: { oidc, config } }) => ({
      oidc: oidc && config.url ? new URL(`${API}/sign-in/start`, config.url).href : null,
    }),
  }),
  route({
    ...redirecting,
    name: 'start-sign-in',
    path: '/sign-in/start',
    summary: 'Sends the browser to the identity provider.',
    handle(call) {
      const { oidc, redirectUri, cookie } = flowOf(call.services);
      const secret = randomBytes(32).toString('hex');
      call.reply.header('set-cookie', cookie(secret, 600));
      return sendOn(call, () => oidc.authorizationUrl({ secret, redirectUri }));
    },
  }),
  route({
    ...redirecting,
    name: 'sign-in',
    path: '/sign-in/callback',
    summary: "Takes the identity provider's answer, and sends the browser to the console.",
    query: z.object({ state: z.string().optional(), code: z.string().optional() }),
    handle(call) {
      const { oidc, redirectUri, cookie } = flowOf(call.services);
      const { state, code } = call.query;
      const secret = new RegExp(`(?:^|; *)${COOKIE}=([0-9a-f]{64})`).exec(call.request.headers.cookie ?? '')?.[1];
      call.reply.header('set-cookie', cookie('', 0));
      return sendOn(call, async () => {
        if (!secret) throw unauthenticated('The sign-in was not begun in this browser, or has taken too long.');
        if (!state || !code) throw unauthenticated('The identity provider has refused the sign-in.');
        const { token, principal } = await oidc.redeem({ secret, redirectUri }, state, code);
        call.note.user = principal.name;
        return `/#token=${token}`;
      });
    },
  }),
];
