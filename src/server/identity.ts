import { createHash, randomBytes } from 'node:crypto';
import type { SlipwayError } from '../model/error.ts';
import type { TenantRole } from './api-types.ts';
import type { Config, Roles } from './config.ts';
import { refusal } from './errors.ts';

export interface Principal {
  readonly name: string;
  /** By tenant. */
  readonly roles: ReadonlyMap<string, TenantRole>;
  /** In milliseconds since the epoch. */
  readonly expiresAt?: number | undefined;
}

export const newToken = (): string => `slipway_${randomBytes(32).toString('base64url')}`;
export const digestOf = (token: string): string => createHash('sha256').update(token).digest('hex');

export const unauthenticated = (message: string): SlipwayError =>
  refusal('UNAUTHENTICATED', message, 'Sign in, or send the header "Authorization: Bearer TOKEN".');

/** Of several roles in one tenant, the higher counts. */
export function mergeRoles(grants: readonly Roles[]): Map<string, TenantRole> {
  const roles = new Map<string, TenantRole>();
  for (const [tenant, role] of grants.flatMap((each) => Object.entries(each)))
    if (roles.get(tenant) !== 'operator') roles.set(tenant, role);
  return roles;
}

export type Authenticate = (header: string | undefined) => Promise<Principal>;

export function authenticator(
  tokens: Config['tokens'],
  verifyJwt?: (token: string) => Promise<Principal>,
): Authenticate {
  // The time that a lookup by digest takes says nothing about the token.
  const known = new Map(tokens.map(({ name, sha256, roles }) => [sha256, { name, roles: mergeRoles([roles]) }]));
  return async (header) => {
    const token = /^Bearer +(\S+) *$/i.exec(header ?? '')?.[1];
    if (!token) throw unauthenticated('The request has no token.');
    const principal = known.get(digestOf(token));
    if (principal) return principal;
    if (verifyJwt && token.split('.').length === 3) return verifyJwt(token);
    throw unauthenticated('The token is not known here.');
  };
}

/** A tenant that does not exist is refused like somebody else's. */
export function requireRole({ name, roles }: Principal, tenant: string, needed: TenantRole): void {
  const role = roles.get(tenant);
  const fix = "Ask the server's administrator for the role.";
  if (!role) throw refusal('TENANT_FORBIDDEN', `${name} has no role in that tenant.`, fix);
  if (needed === 'operator' && role !== 'operator')
    throw refusal('ROLE_FORBIDDEN', `${name} is a viewer of ${tenant}, and this is for operators.`, fix);
}
