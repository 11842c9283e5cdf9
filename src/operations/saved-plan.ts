import { lstat } from 'node:fs/promises';
import * as z from 'zod';
import { diskFull, isDiskFull, messageOf, SlipwayError } from '../model/error.ts';
import { clusterSubject, describeSubject, type Evidence } from '../model/finding.ts';
import type { Change } from '../model/results.ts';
import { attachFiles } from '../spec/attachments.ts';
import type { LoadedSpec } from '../spec/load.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Stored } from '../state/store.ts';
import { writeAtomically } from '../util/files.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { decodeText, fileError, readBounded } from '../util/text.ts';

const KIND = 'SlipwayPlan';
const FORMAT = 1;
const MAX_BYTES = 32 * 2 ** 20;
const PLAN_AGAIN = 'Run `slipway plan --out FILE` again, review it, and apply that file.';

const change = z.object({
  action: z.string(),
  subject: z.object({ kind: z.string(), name: z.string(), namespace: z.string().optional() }),
  disruption: z.string(),
  reason: z.string(),
});

const savedPlan = z.object({
  kind: z.literal(KIND),
  format: z.literal(FORMAT),
  name: z.string().min(1),
  /** Of the state that was planned against; null for a cluster that did not exist. */
  revision: z.string().nullable(),
  /** Null when the stored spec was planned. `file` is null for standard input. */
  spec: z.object({ file: z.string().nullable(), digest: z.string() }).nullable(),
  /** Sums up what the spec resolved to: the release and what each add-on is made from. */
  resolved: z.string(),
  options: z.strictObject({
    releaseSource: z.enum(['packages', 'upstream']).optional(),
    pruneData: z.boolean().optional(),
    dropGroups: z.boolean().optional(),
    abandonUnreachable: z.boolean().optional(),
    allowRemovedApis: z.boolean().optional(),
  }),
  changes: z.array(change),
});

/** What was reviewed. It holds digests and no part of the spec or the state, so it holds no secret. */
export type SavedPlan = z.output<typeof savedPlan>;
export type PlanOptions = SavedPlan['options'];
type SavedChange = z.output<typeof change>;

/** The same wherever the spec's folder is, so one computer can plan and another apply. */
const digestOf = async (spec: LoadedSpec): Promise<string> =>
  fingerprint([spec.cluster, (await attachFiles(spec)).attachments]);

function resolvedOf({
  cluster: { spec },
  phase,
  version,
  targetVersion,
  releaseSource,
  addons,
}: ClusterRecord): string {
  // The provider's own controller may be given the cluster's id, and a new cluster has another each time it is planned.
  const holdsId = (name: string): boolean =>
    phase === 'creating' && name === 'cloud-controller' && !spec.addons.some((addon) => addon.name === name);
  const digests = addons.wanted.map(({ name, digest }) => [name, holdsId(name) ? '' : digest]);
  return fingerprint([targetVersion ?? version, releaseSource, digests]);
}

export interface Planned {
  readonly record: ClusterRecord;
  readonly revision: string | undefined;
  readonly changes: readonly Change[];
}

export async function savedPlanOf(
  { record, revision, changes }: Planned,
  source: { readonly spec: LoadedSpec; readonly file: string | null } | undefined,
  options: PlanOptions,
): Promise<SavedPlan> {
  return {
    kind: KIND,
    format: FORMAT,
    name: record.cluster.metadata.name,
    revision: revision ?? null,
    spec: source ? { file: source.file, digest: await digestOf(source.spec) } : null,
    resolved: resolvedOf(record),
    options,
    changes: [...changes],
  };
}

export function parseSavedPlan(bytes: Uint8Array | string, file: string): SavedPlan {
  const invalid = (says: string, fix: string = PLAN_AGAIN): SlipwayError =>
    fileError('PLAN_INVALID', { file }, `${file} ${says}.`, fix);
  const text = decodeText(bytes, file);
  let value: { kind?: unknown; format?: unknown } | null = null;
  try {
    value = JSON.parse(text);
  } catch {
    if (text.includes(KIND)) throw invalid('is a saved plan that has been cut short or edited: it is not valid JSON');
  }
  if (value?.kind !== KIND) {
    throw invalid('is not a saved plan', 'Give --plan a file from `slipway plan --out`. A cluster file goes after -f.');
  }
  if (typeof value.format === 'number' && value.format > FORMAT) {
    const fix = 'Plan and apply with the same version of Slipway.';
    throw invalid(`has format ${value.format}, and this Slipway reads format ${FORMAT}`, fix);
  }
  const parsed = savedPlan.safeParse(value);
  if (parsed.success) return parsed.data;
  throw invalid(`is a damaged plan: its field ${parsed.error.issues[0]?.path.join('.')} is missing or wrong`);
}

export const readSavedPlan = async (file: string): Promise<SavedPlan> =>
  parseSavedPlan(await readBounded(file, MAX_BYTES), file);

/** A mistyped --out must not cost the user a file, least of all the spec. */
export async function refuseToOverwrite(file: string): Promise<void> {
  const found = await lstat(file).catch(() => undefined);
  if (!found) return;
  const isPlan = async (): Promise<boolean> => Buffer.from(await readBounded(file, MAX_BYTES)).includes(`"${KIND}"`);
  if (found.isFile() && (found.size === 0 || (await isPlan()))) return;
  throw fileError('FILE_EXISTS', { file }, `${file} exists and is not a saved plan.`, 'Give --out another path.');
}

export async function writeSavedPlan(file: string, plan: SavedPlan): Promise<void> {
  await writeAtomically(file, `${JSON.stringify(plan, undefined, 2)}\n`).catch((error: unknown) => {
    if (isDiskFull(error)) throw diskFull(file, error);
    const message = `${file} cannot be written: ${messageOf(error).split(',')[0]}.`;
    throw fileError('FILE_UNWRITABLE', { file }, message, 'Give --out a path in a folder that you may write to.');
  });
}

const stale = ({ name }: SavedPlan, why: string, evidence?: Evidence[]): SlipwayError =>
  new SlipwayError(`The saved plan for "${name}" is stale: ${why}. Nothing was changed.`, {
    code: 'PLAN_STALE',
    subject: clusterSubject(name),
    evidence,
    fix: PLAN_AGAIN,
  });

export async function refuseOtherSpec(saved: SavedPlan, spec: LoadedSpec | undefined): Promise<void> {
  if (saved.spec?.digest === (spec && (await digestOf(spec)))) return;
  throw stale(
    saved,
    saved.spec
      ? 'the spec, or a file that it names, has changed, or it is read with other options'
      : 'it was made with no cluster file',
  );
}

/** Call it under the cluster's lock. */
export function refuseStaleState(saved: SavedPlan | undefined, stored: Stored<ClusterRecord> | undefined): void {
  if (!saved || saved.revision === (stored?.revision ?? null)) return;
  if (!stored) throw stale(saved, 'there is no state for that cluster here');
  throw stale(saved, "the cluster's state has changed since it was made");
}

const lineOf = ({ action, subject, disruption, reason }: SavedChange): string =>
  `${action} ${describeSubject(subject)}: ${reason} (disruption: ${disruption})`;

export function refuseOtherChanges(
  saved: SavedPlan | undefined,
  record: ClusterRecord,
  changes: readonly Change[],
): void {
  if (!saved) return;
  const [then, now] = [new Set(saved.changes.map(lineOf)), new Set(changes.map(lineOf))];
  const differences = [
    ...[...now].filter((text) => !then.has(text)).map((text) => ({ source: 'not in the plan', text })),
    ...[...then].filter((text) => !now.has(text)).map((text) => ({ source: 'no longer needed', text })),
  ];
  if (differences.length > 0) throw stale(saved, 'apply would now make other changes', differences.slice(0, 20));
  if (saved.resolved !== resolvedOf(record)) throw stale(saved, 'the release or an add-on is no longer the same');
}
