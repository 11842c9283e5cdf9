import { readFile } from 'node:fs/promises';
import * as z from 'zod';
import { ownVersion } from '../../cli/version.ts';
import { PROVIDER_WORDS } from '../../spec/provider-words.ts';
import { starterSpec } from '../../spec/starter.ts';
import { packagePath } from '../../util/assets.ts';
import * as answers from '../answers.ts';
import { checked } from '../errors.ts';
import { openApi } from '../openapi.ts';
import { type Route, route, tenantRoute } from '../route.ts';

export const GENERAL_ROUTES: readonly Route[] = [
  route({
    name: 'get-me',
    method: 'GET',
    path: '/me',
    access: 'signed-in',
    summary: 'Whose token this is, and its roles.',
    answer: answers.me,
    handle: ({ principal, services }) => ({
      name: principal?.name ?? '',
      version: ownVersion(),
      tenants: services.config.tenants.flatMap(({ name, providers, trusted }) => {
        const role = principal?.roles.get(name);
        return role ? { name, role, providers: trusted ? PROVIDER_WORDS : providers } : [];
      }),
    }),
  }),
  route({
    name: 'get-openapi',
    method: 'GET',
    path: '/openapi.json',
    access: 'signed-in',
    summary: 'This document.',
    handle: ({ services }) => openApi(services.routes),
  }),
  route({
    name: 'get-schema',
    method: 'GET',
    path: '/schema',
    access: 'signed-in',
    summary: 'The JSON Schema of a native spec.',
    handle: async () => JSON.parse(await readFile(packagePath('schema/cluster.schema.json'), 'utf8')),
  }),
  route({
    name: 'get-starter',
    method: 'GET',
    path: '/starters/:provider',
    access: 'signed-in',
    summary: 'A commented spec to start from.',
    query: z.strictObject({ name: z.string().optional() }),
    answer: answers.starter,
    handle: ({ params, query }) => ({
      text: starterSpec(query.name ?? 'dev', checked(z.enum(PROVIDER_WORDS), params.provider, 'provider')),
    }),
  }),
  tenantRoute({
    name: 'get-audit',
    method: 'GET',
    path: '/audit',
    access: 'operator',
    summary: "The tenant's last entries in the audit log, the newest first.",
    answer: answers.audit,
    handle: async ({ services, tenant }) => ({ entries: await services.audit.recent(tenant.name) }),
  }),
];
