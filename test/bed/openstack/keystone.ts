import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import { PROJECT, refuse, type Route, type Row, type State, valid } from './state.ts';

export const REGION = 'one';
export const USER = { id: '5c1d2e3f4a5b46c7d8e9f0a1b2c3d4e5', name: 'ops', password: 'pa"ss\\w0rd; #1' };
export const APPLICATION = { id: '7b6a5948372645f0e1d2c3b4a5968778', name: 'slipway', secret: 'app-s3cret-value' };

const domain = z.union([z.strictObject({ id: z.string() }), z.strictObject({ name: z.string() })]);
const named = z.object({ id: z.string().optional(), name: z.string().optional(), domain: domain.optional() });
const request = z.strictObject({
  auth: z.strictObject({
    identity: z.strictObject({
      methods: z.tuple([z.enum(['password', 'application_credential'])]),
      password: z.strictObject({ user: named.extend({ password: z.string() }) }).optional(),
      application_credential: named.extend({ secret: z.string(), user: named.optional() }).optional(),
    }),
    scope: z.strictObject({ project: named }).optional(),
  }),
});

const denied = (): never => refuse(401, 'Unauthorized', 'The request you have made requires authentication.');

function is(given: Row | undefined, wanted: Row): boolean {
  if (given?.id) return given.id === wanted.id;
  if (!given?.domain) refuse(400, 'Bad Request', "Invalid input: 'domain' is a required property");
  return (
    given.name === wanted.name && (given.domain.id === 'default' || given.domain.name?.toLowerCase() === 'default')
  );
}

export function keystone(state: State, tokens: Set<string>, services: Record<string, string | undefined>): Route[] {
  const endpoints = (path: string) => [
    // A client that takes the first one, whatever its interface, gets nothing but 404s.
    { interface: 'internal', region: REGION, region_id: REGION, url: `${state.url}/internal` },
    { interface: 'public', region: REGION, region_id: REGION, url: state.url + path },
  ];
  return [
    [
      'POST',
      /^\/v3\/auth\/tokens$/,
      ({ body }) => {
        const { identity, scope } = valid(request, body).auth;
        if (identity.methods[0] === 'password') {
          if (!is(identity.password?.user, USER) || identity.password?.user.password !== USER.password) denied();
          if (scope && !is(scope.project, PROJECT)) denied();
        } else {
          const { id, name, user, secret } = identity.application_credential ?? denied();
          if (scope) refuse(401, 'Unauthorized', 'Application credentials cannot request a scope.');
          if (id ? id !== APPLICATION.id : name !== APPLICATION.name || !is(user, USER))
            refuse(404, 'Not Found', `Could not find Application Credential: ${id ?? name}.`);
          if (secret !== APPLICATION.secret) denied();
        }
        const token = randomUUID();
        tokens.add(token);
        const scoped = (scope || identity.application_credential) && {
          project: PROJECT,
          roles: [{ name: 'member' }, { name: 'reader' }],
          catalog: Object.entries(services).flatMap(([type, path]) =>
            path ? { type, endpoints: endpoints(path) } : [],
          ),
        };
        const expires_at = new Date(Date.now() + 3_600_000).toISOString();
        return [
          201,
          { token: { expires_at, user: { id: USER.id, name: USER.name }, ...scoped } },
          { 'x-subject-token': token },
        ];
      },
    ],
  ];
}
