import { open } from 'node:fs/promises';
import { basename } from 'node:path';
import * as z from 'zod';
import { inScratch } from '../../addons/tools.ts';
import { listBackups } from '../../operations/backup-list.ts';
import { checkCertificates } from '../../operations/certs/check.ts';
import { doctor } from '../../operations/doctor.ts';
import { kubeconfig } from '../../operations/kubeconfig.ts';
import { list } from '../../operations/list.ts';
import { readCluster } from '../../operations/lookup.ts';
import { status } from '../../operations/status.ts';
import { supportBundle } from '../../operations/support-bundle.ts';
import { providerName } from '../../spec/groups.ts';
import * as answers from '../answers.ts';
import { requireRole } from '../identity.ts';
import { queryFlag } from '../requests.ts';
import { type Route, tenantRoute } from '../route.ts';
import { shownSpec } from './specs.ts';

const viewing = { method: 'GET', access: 'viewer' } as const;
/** These hold credentials, or what the user has written into files and commands. */
const taking = { method: 'GET', access: 'operator' } as const;

export const CLUSTER_ROUTES: readonly Route[] = [
  tenantRoute({
    ...viewing,
    name: 'list-clusters',
    path: '/clusters',
    summary: 'The clusters on record.',
    answer: answers.clusters,
    handle: async ({ context, runs }) => ({
      clusters: (await list(await context())).map((each) => ({ ...each, operation: runs.activeOn(each.name) })),
    }),
  }),
  tenantRoute({
    ...viewing,
    name: 'get-cluster',
    path: '/clusters/:cluster',
    summary: 'What is on record of a cluster.',
    answer: answers.cluster,
    async handle({ context, params, runs }) {
      const { cluster, version, phase, machines, createdAt } = (await readCluster(await context(), params.cluster))
        .value;
      return {
        name: params.cluster,
        provider: providerName(cluster.spec),
        version,
        machines: machines.length,
        phase,
        operation: runs.activeOn(params.cluster),
        createdAt,
        roster: machines.map(({ name, role, group, addresses }) => ({
          name,
          role,
          group,
          address: addresses?.[0] ?? null,
        })),
        deletionProtection: cluster.spec.deletionProtection ?? false,
      };
    },
  }),
  tenantRoute({
    ...viewing,
    name: 'get-status',
    path: '/clusters/:cluster/status',
    summary: 'The health of the cluster and its machines, as they are now.',
    answer: answers.status,
    handle: async ({ context, params }) => status(await context(), params.cluster),
  }),
  tenantRoute({
    ...viewing,
    name: 'get-diagnosis',
    path: '/clusters/:cluster/diagnosis',
    summary: 'The root causes of whatever is wrong.',
    query: z.strictObject({
      probe: queryFlag.describe('Also send traffic and start short-lived pods. For operators.'),
    }),
    answer: answers.diagnosis,
    async handle({ context, params, query: { probe = false }, principal, tenant, note }) {
      if (probe) {
        note.detail = 'probe';
        requireRole(principal, tenant.name, 'operator');
      }
      return doctor(await context(), { name: params.cluster, probe });
    },
  }),
  tenantRoute({
    ...viewing,
    name: 'list-backups',
    path: '/clusters/:cluster/backups',
    summary: 'The backups, the newest first.',
    answer: answers.backups,
    handle: async ({ context, params, tenant }) => listBackups(await context(), params.cluster, tenant.backups),
  }),
  tenantRoute({
    ...viewing,
    name: 'list-certificates',
    path: '/clusters/:cluster/certificates',
    summary: 'The certificates, and when they expire.',
    answer: answers.certificates,
    handle: async ({ context, params }) => checkCertificates(await context(), params.cluster),
  }),
  tenantRoute({
    ...taking,
    name: 'get-spec',
    path: '/clusters/:cluster/spec',
    summary: 'The stored spec.',
    answer: answers.spec,
    handle: async ({ context, params, uploads }) =>
      shownSpec((await readCluster(await context(), params.cluster)).value.cluster, uploads),
  }),
  tenantRoute({
    ...taking,
    name: 'get-kubeconfig',
    path: '/clusters/:cluster/kubeconfig',
    summary: "The administrator's kubeconfig.",
    produces: 'application/yaml',
    async handle({ context, params, reply }) {
      const { name, content } = await kubeconfig(await context(), params.cluster);
      reply.header('content-disposition', `attachment; filename="${name}.kubeconfig"`);
      return content;
    },
  }),
  tenantRoute({
    ...taking,
    name: 'get-bundle',
    path: '/clusters/:cluster/bundle',
    summary: 'A new support bundle, with secrets hidden.',
    produces: 'application/gzip',
    handle: ({ context, params, reply, signal }) =>
      inScratch(async (directory) => {
        const { path } = await supportBundle(await context(), { name: params.cluster, probe: false, directory });
        reply.header('content-disposition', `attachment; filename="${basename(path)}"`);
        // The open file outlasts its folder.
        return (await open(path)).createReadStream({ signal }).on('error', () => undefined);
      }),
  }),
];
