import { constants, randomUUID, verify } from 'node:crypto';
import { ArmError } from './store.ts';

export const TENANT = '11111111-1111-4111-8111-111111111111';
export const CLIENT = '22222222-2222-4222-8222-222222222222';
export const SECRET = 'made-up~secret&of=the+fake';
export const FEDERATED_TOKEN = 'made-up.federated.token';

export interface Answer {
  readonly status?: number;
  readonly headers?: Record<string, string>;
  /** Sent as JSON unless it is a string. */
  readonly body?: unknown;
}

const refusal = (status: number, error: string, text: string): Answer => ({
  status,
  body: { error, error_description: text },
});

/** Microsoft Entra's two endpoints that a service principal uses. */
export class Entra {
  readonly #tokens = new Set<string>();
  issued = 0;
  /** The client's, in PEM. */
  certificate: string | undefined;

  answer({ origin, pathname }: URL, text: string): Answer {
    const [, tenant, ...rest] = pathname.split('/');
    const base = `${origin}/${tenant}`;
    if (tenant !== TENANT) return refusal(400, 'invalid_tenant', `AADSTS90002: Tenant '${tenant}' not found.`);
    if (rest.join('/') === 'v2.0/.well-known/openid-configuration') {
      const [token_endpoint, authorization_endpoint] = [`${base}/oauth2/v2.0/token`, `${base}/oauth2/v2.0/authorize`];
      return {
        body: {
          issuer: `${base}/v2.0`,
          token_endpoint,
          authorization_endpoint,
          jwks_uri: `${base}/discovery/v2.0/keys`,
        },
      };
    }
    const form = new URLSearchParams(text);
    if (rest.join('/') !== 'oauth2/v2.0/token' || form.get('grant_type') !== 'client_credentials')
      return refusal(400, 'unsupported_grant_type', 'AADSTS70003: The grant type is not supported.');
    if (form.get('client_id') !== CLIENT)
      return refusal(400, 'unauthorized_client', 'AADSTS700016: The application was not found.');
    if (form.get('client_secret') !== SECRET && !this.#vouches(form.get('client_assertion') ?? ''))
      return refusal(401, 'invalid_client', 'AADSTS7000215: Invalid client secret provided.');
    if (form.get('scope') !== `${origin}/.default`)
      return refusal(400, 'invalid_resource', 'AADSTS500011: The resource principal was not found.');
    const token = randomUUID();
    this.#tokens.add(token);
    this.issued++;
    return { body: { token_type: 'Bearer', expires_in: 3599, ext_expires_in: 3599, access_token: token } };
  }

  demandToken(authorization: string | undefined): void {
    if (this.#tokens.has(authorization?.replace(/^Bearer /, '') ?? '')) return;
    const challenge = { 'www-authenticate': 'Bearer error="invalid_token"' };
    throw new ArmError(401, 'ExpiredAuthenticationToken', 'The access token has expired.', challenge);
  }

  expire(): void {
    this.#tokens.clear();
  }

  #vouches(assertion: string): boolean {
    if (assertion === FEDERATED_TOKEN) return true;
    const [header = '', claims, signature] = assertion.split('.');
    if (!this.certificate || !signature) return false;
    const isPss = JSON.parse(Buffer.from(header, 'base64url').toString()).alg === 'PS256';
    const key = {
      key: this.certificate,
      padding: isPss ? constants.RSA_PKCS1_PSS_PADDING : constants.RSA_PKCS1_PADDING,
    };
    return verify('sha256', Buffer.from(`${header}.${claims}`), key, Buffer.from(signature, 'base64url'));
  }
}
