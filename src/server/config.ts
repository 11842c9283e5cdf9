import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { refuseOnErrors } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import { isReserved } from '../operations/confine-rules.ts';
import { SPEC_LIMITS } from '../spec/load.ts';
import { PROVIDER_WORDS } from '../spec/provider-words.ts';
import { readBounded } from '../util/text.ts';
import { parseYaml, type Path } from '../util/yaml.ts';
import { complaintOf } from './errors.ts';

export const DEFAULT_TENANT = 'default';

const label = z.string().regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/, 'Use lower-case letters, digits and hyphens');
const roles = z.record(z.string(), z.enum(['viewer', 'operator']));
const count = (usual: number): z.ZodDefault<z.ZodInt> => z.int().min(1).default(usual);

const filePath = z.string().min(1);
const secret = z.union(
  [z.strictObject({ env: z.string() }), z.strictObject({ file: filePath, key: z.string().optional() })],
  {
    error: 'Write {env: NAME} or {file: PATH}',
  },
);
const tenantSettings = z.strictObject({
  name: label,
  providers: z.array(z.enum(PROVIDER_WORDS)).default(['ssh', 'vsphere', 'cloud-director', 'openstack', 'azure']),
  variables: z
    .record(z.string(), z.union([z.string(), secret], { error: 'Write a text, {env: NAME} or {file: PATH}' }))
    .default({}),
  files: filePath.optional(),
  mirrors: z.array(z.url()).default([]),
  trusted: z.boolean().default(false),
});
const tokenSettings = z.strictObject({
  name: label,
  sha256: z
    .string()
    .regex(/^[0-9a-f]{64}$/, "Write the token's SHA-256 digest, as `slipway serve --new-token` prints it"),
  roles,
});
const oidcSettings = z.strictObject({
  issuer: z.url({ protocol: /^https$/, error: 'Write an https URL' }),
  clientId: z.string().min(1),
  clientSecret: secret.optional(),
  caFile: filePath.optional(),
  scopes: z.array(z.string()).default(['openid', 'email', 'profile']),
  usernameClaim: z.string().default('sub'),
  groupsClaim: z.string().default('groups'),
  users: z.record(z.string(), roles).default({}),
  groups: z.record(z.string(), roles).default({}),
});
const limits = z.strictObject({
  bodyBytes: count(2 ** 21),
  requestsPerMinute: count(1200),
  anonymousRequestsPerMinute: count(120),
  operations: count(8),
  openRequests: count(64),
});
const schema = z.strictObject({
  url: z.url({ protocol: /^https?$/ }).optional(),
  auditLog: filePath.optional(),
  tenants: z.array(tenantSettings).min(1),
  tokens: z.array(tokenSettings).default([]),
  oidc: oidcSettings.optional(),
  limits: limits.prefault({}),
});

export type Config = z.output<typeof schema>;
export type TenantConfig = Config['tenants'][number];
export type OidcConfig = NonNullable<Config['oidc']>;
export type Roles = z.output<typeof roles>;

type Issue = { readonly path: Path; readonly message: string };

function crossIssues({ tenants, tokens, oidc }: Config): Issue[] {
  const repeats = (list: string, key: string, values: readonly string[]): Issue[] =>
    values.flatMap((value, at) =>
      values.indexOf(value) < at ? { path: [list, at, key], message: 'It is there twice' } : [],
    );
  const names = tenants.map(({ name }) => name);
  const grants: [Path, Roles][] = [
    ...tokens.map((token, at): [Path, Roles] => [['tokens', at, 'roles'], token.roles]),
    ...(['users', 'groups'] as const).flatMap((kind) =>
      Object.entries(oidc?.[kind] ?? {}).map(([name, given]): [Path, Roles] => [['oidc', kind, name], given]),
    ),
  ];
  return [
    ...repeats('tenants', 'name', names),
    ...repeats(
      'tokens',
      'name',
      tokens.map(({ name }) => name),
    ),
    ...repeats(
      'tokens',
      'sha256',
      tokens.map(({ sha256 }) => sha256),
    ),
    ...grants.flatMap(([path, given]) =>
      Object.keys(given)
        .filter((name) => !names.includes(name))
        .map((name) => ({ path: [...path, name], message: 'There is no such tenant' })),
    ),
    ...tenants.flatMap(({ variables }, at) =>
      Object.keys(variables)
        .filter(isReserved)
        .map((name) => ({ path: ['tenants', at, 'variables', name], message: "This variable is the server's own" })),
    ),
    ...(grants.length === 0
      ? [{ path: [], message: 'Nobody has a role: add tokens, or users or groups under oidc' }]
      : []),
  ];
}

function withPathsFrom(directory: string, config: Config): Config {
  const full = (path: string | undefined): string | undefined => path && resolve(directory, path);
  const { tenants, oidc } = config;
  config.auditLog = full(config.auditLog);
  for (const tenant of tenants) tenant.files = full(tenant.files);
  if (oidc) oidc.caFile = full(oidc.caFile);
  for (const each of [oidc?.clientSecret, ...tenants.flatMap(({ variables }) => Object.values(variables))])
    if (typeof each === 'object' && 'file' in each) each.file = resolve(directory, each.file);
  return config;
}

export async function readConfig(file: string): Promise<Config> {
  const [document] = parseYaml(await readBounded(file, SPEC_LIMITS.maxBytes), file, SPEC_LIMITS);
  const parsed = schema.safeParse(document?.value ?? {});
  const issues = parsed.success ? crossIssues(parsed.data) : (parsed.error.issues as Issue[]);
  const findings = issues.map((issue): Finding => ({
    code: 'SERVER_CONFIG_INVALID',
    severity: 'error',
    subject: { kind: 'File', name: file },
    location: document?.locate(issue.path) ?? { file },
    message: `${complaintOf(issue)}.`,
    fix: 'See docs/api.md for the settings.',
  }));
  refuseOnErrors(findings, { badInput: true });
  return withPathsFrom(dirname(file), parsed.data as Config);
}

/** One tenant with the command line's own clusters, and one token for it. */
export const defaultConfig = (sha256: string, trusted: boolean): Config =>
  schema.parse({
    tenants: [
      { name: DEFAULT_TENANT, providers: PROVIDER_WORDS.filter((word) => trusted || word !== 'metal'), trusted },
    ],
    tokens: [{ name: 'owner', sha256, roles: { [DEFAULT_TENANT]: 'operator' } }],
  });
