import { stringify } from 'yaml';
import { SlipwayError } from '../../model/error.ts';
import { type Finding, isError } from '../../model/finding.ts';
import { readCluster } from '../../operations/lookup.ts';
import { planWithBasis } from '../../operations/plan.ts';
import { savedPlanOf } from '../../operations/saved-plan.ts';
import type { Cluster } from '../../spec/schema.ts';
import * as answers from '../answers.ts';
import type { StoredSpec } from '../api-types.ts';
import { statusOf } from '../errors.ts';
import * as requests from '../requests.ts';
import { type Route, tenantRoute } from '../route.ts';
import type { Upload, Uploads } from '../uploads.ts';

export function shownSpec(stored: Cluster, uploads: Uploads): StoredSpec {
  const cluster: unknown = JSON.parse(uploads.withSentNames(JSON.stringify(stored)));
  return { cluster, yaml: stringify(cluster, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false }) };
}

/** What is wrong with the file or the machines is a result. What is wrong with the request is not. */
function findingsOf(error: unknown): readonly Finding[] {
  if (error instanceof SlipwayError && [422, 502].includes(statusOf(error))) return error.findings;
  throw error;
}

export const SPEC_ROUTES: readonly Route[] = [
  tenantRoute({
    name: 'validate',
    method: 'POST',
    path: '/validations',
    access: 'operator',
    summary: 'Checks the form of a file, and converts it. No machine is contacted.',
    body: requests.source,
    answer: answers.validation,
    async handle({ body, uploads }) {
      try {
        const { spec, release } = await uploads.open(body);
        await release();
        const { cluster, warnings, blockers = [] } = spec;
        const findings = [...blockers.map((each): Finding => ({ ...each, severity: 'warning' })), ...warnings];
        return {
          ok: true,
          findings,
          name: cluster.metadata.name,
          format: spec.format ?? ('slipway' as const),
          spec: shownSpec(cluster, uploads),
        };
      } catch (error) {
        return { ok: false, findings: findingsOf(error), name: null, format: null, spec: null };
      }
    },
  }),
  tenantRoute({
    name: 'plan',
    method: 'POST',
    path: '/plans',
    access: 'operator',
    summary: 'Runs the early checks, and says what an apply would change.',
    body: requests.planRequest,
    answer: answers.plan,
    async handle({ body: { source, cluster, ...options }, uploads, context: open, note }) {
      const context = await open();
      let upload: Upload | undefined;
      const about = async (): Promise<{ name: string | null; exists: boolean }> => {
        const name = (note.cluster = upload?.spec.cluster.metadata.name ?? cluster);
        return { name: name ?? null, exists: name !== undefined && (await context.store.list()).includes(name) };
      };
      try {
        if (source) upload = await uploads.open(source);
        else await readCluster(context, cluster);
        const spec = upload?.spec;
        const { findings, changes, record, revision } = await planWithBasis(context, {
          ...options,
          spec,
          name: cluster,
        });
        const saved =
          record &&
          !findings.some(isError) &&
          (await savedPlanOf({ record, revision, changes }, spec && { spec, file: null }, options));
        const plan = saved ? Buffer.from(JSON.stringify(saved)).toString('base64url') : null;
        return { ok: plan !== null, ...(await about()), findings, changes, plan };
      } catch (error) {
        context.signal.throwIfAborted();
        return { ok: false, ...(await about()), findings: findingsOf(error), changes: [], plan: null };
      } finally {
        await upload?.release();
      }
    },
  }),
];
