import { createHash } from 'node:crypto';
import { createRemoteJWKSet, customFetch, errors, type JWTPayload, jwtVerify, type JWTVerifyGetKey } from 'jose';
import * as z from 'zod';
import { ApiClient } from '../guest/http.ts';
import { messageOf, type SlipwayError } from '../model/error.ts';
import { readCredential } from '../operations/secrets.ts';
import type { Environment } from '../util/process.ts';
import { decodeText, readBounded } from '../util/text.ts';
import type { OidcConfig, Roles } from './config.ts';
import { refusal } from './errors.ts';
import { mergeRoles, type Principal, unauthenticated } from './identity.ts';

const DEADLINE_MS = 10_000;
const ALGORITHMS = ['RS256', 'RS384', 'RS512', 'PS256', 'PS384', 'PS512', 'ES256', 'ES384', 'ES512', 'EdDSA'];

const https = z.url({ protocol: /^https$/ });
const discovery = z.object({
  issuer: z.string(),
  jwks_uri: https,
  authorization_endpoint: https.optional(),
  token_endpoint: https.optional(),
});
type Issuer = z.output<typeof discovery> & { readonly keys: JWTVerifyGetKey };

/** One sign-in. The browser keeps `secret` in a cookie, and the state, the nonce and PKCE's verifier come from it. */
export interface Attempt {
  readonly secret: string;
  readonly redirectUri: string;
}

const hashed = (text: string): string => createHash('sha256').update(text).digest('base64url');
const derived = ({ secret }: Attempt, purpose: 'state' | 'nonce' | 'verifier'): string =>
  hashed(`${purpose} ${secret}`);

const unavailable = (why: string): SlipwayError =>
  refusal(
    'OIDC_UNAVAILABLE',
    `The identity provider cannot be used: ${why}`,
    "Check the server's oidc settings, and its way to the issuer.",
  );

/** Verifies ID tokens. The issuer is first asked when one arrives, so other tokens work while it is down. */
export class Oidc {
  readonly #config: OidcConfig;
  readonly #client: ApiClient;
  readonly #clientSecret: string | undefined;
  #issuer: Promise<Issuer> | undefined;

  private constructor(config: OidcConfig, client: ApiClient, clientSecret: string | undefined) {
    this.#config = config;
    this.#client = client;
    this.#clientSecret = clientSecret;
  }

  static async open(config: OidcConfig, env: Environment): Promise<Oidc> {
    const { caFile, clientSecret } = config;
    const ca = caFile && decodeText(await readBounded(caFile, 2 ** 20), caFile);
    const client = new ApiClient({ service: 'The identity provider', env, tls: { ca } });
    return new Oidc(config, client, clientSecret && (await readCredential(clientSecret, env)));
  }

  async verify(token: string, nonce?: string): Promise<Principal> {
    const { usernameClaim, groupsClaim, users, groups, clientId } = this.#config;
    const claims = await this.#claimsOf(token);
    const name = claims[usernameClaim];
    if (nonce !== undefined && claims['nonce'] !== nonce) throw unauthenticated('The token is of another sign-in.');
    if ([claims.aud].flat().length > 1 && (claims['azp'] ?? clientId) !== clientId)
      throw unauthenticated('The token was issued to another client.');
    if (typeof name !== 'string' || name === '') throw unauthenticated(`The token has no claim "${usernameClaim}".`);
    if (usernameClaim === 'email' && (claims['email_verified'] ?? true) !== true)
      throw unauthenticated("The token's email address is not verified.");
    const granted = (table: Record<string, Roles>, keys: readonly unknown[]): Roles[] =>
      Object.entries(table).flatMap(([key, roles]) => (keys.includes(key) ? [roles] : []));
    const roles = mergeRoles([...granted(users, [name]), ...granted(groups, [claims[groupsClaim]].flat())]);
    return { name: `oidc:${name}`, roles, expiresAt: (claims.exp ?? 0) * 1000 };
  }

  async authorizationUrl(attempt: Attempt): Promise<string> {
    const { authorization_endpoint: endpoint } = await this.#discover();
    if (!endpoint) throw unavailable('it has no authorization endpoint.');
    const url = new URL(endpoint);
    const parameters = {
      response_type: 'code',
      client_id: this.#config.clientId,
      redirect_uri: attempt.redirectUri,
      scope: [...new Set(['openid', ...this.#config.scopes])].join(' '),
      state: derived(attempt, 'state'),
      nonce: derived(attempt, 'nonce'),
      code_challenge: hashed(derived(attempt, 'verifier')),
      code_challenge_method: 'S256',
    };
    for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
    return url.href;
  }

  /** Trades the code for an ID token, and verifies that. */
  async redeem(attempt: Attempt, state: string, code: string): Promise<{ token: string; principal: Principal }> {
    if (state !== derived(attempt, 'state')) throw unauthenticated('The sign-in was not begun in this browser.');
    const { token_endpoint: url } = await this.#discover();
    if (!url) throw unavailable('it has no token endpoint.');
    const { clientId } = this.#config;
    const login = this.#clientSecret && [clientId, this.#clientSecret].map(encodeURIComponent).join(':');
    const body = new URLSearchParams({
      grant_type: 'authorization_code',
      code,
      redirect_uri: attempt.redirectUri,
      code_verifier: derived(attempt, 'verifier'),
      ...(!login && { client_id: clientId }),
    }).toString();
    const headers = {
      'content-type': 'application/x-www-form-urlencoded',
      ...(login && { authorization: `Basic ${Buffer.from(login).toString('base64')}` }),
    };
    const reply = await this.#client.send({ url, method: 'POST', headers, body }, AbortSignal.timeout(DEADLINE_MS));
    if (reply.status !== 200)
      throw unauthenticated(`The identity provider refused the code with status ${reply.status}.`);
    const token = z.object({ id_token: z.string() }).safeParse(reply.json()).data?.id_token;
    if (!token) throw unavailable('it gave no ID token.');
    return { token, principal: await this.verify(token, derived(attempt, 'nonce')) };
  }

  async close(): Promise<void> {
    await this.#client.close();
  }

  async #claimsOf(token: string): Promise<JWTPayload> {
    const { issuer, keys } = await this.#discover();
    const options = {
      issuer,
      audience: this.#config.clientId,
      algorithms: ALGORITHMS,
      requiredClaims: ['exp'],
      clockTolerance: 30,
    };
    try {
      return (await jwtVerify(token, keys, options)).payload;
    } catch (error) {
      const isOfToken = error instanceof errors.JOSEError && !/GENERIC|JWKS_(TIMEOUT|INVALID)/.test(error.code);
      throw isOfToken ? unauthenticated(`The token is refused: ${error.message}.`) : unavailable(messageOf(error));
    }
  }

  #discover(): Promise<Issuer> {
    return (this.#issuer ??= this.#ask().catch((error: unknown) => {
      this.#issuer = undefined;
      throw unavailable(messageOf(error));
    }));
  }

  async #ask(): Promise<Issuer> {
    const get = async (url: string): Promise<Response> => {
      const reply = await this.#client.send({ url, repeatable: false }, AbortSignal.timeout(DEADLINE_MS));
      if (reply.status !== 200) throw new Error(`${url} answers with status ${reply.status}.`);
      return new Response(reply.text);
    };
    const { issuer } = this.#config;
    const found = discovery.safeParse(
      await (await get(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`)).json(),
    ).data;
    if (!found) throw new Error('its discovery document lacks an issuer or https endpoints.');
    if (found.issuer !== issuer) throw new Error(`it calls itself ${found.issuer}, not ${issuer}.`);
    return { ...found, keys: createRemoteJWKSet(new URL(found.jwks_uri), { [customFetch]: get }) };
  }
}
