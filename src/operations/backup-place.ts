import { openPlace, type Place } from '../backup/place.ts';
import { quote } from '../host/quote.ts';
import { clusterSubject, type Finding } from '../model/finding.ts';
import type { S3Settings } from '../s3/settings.ts';
import { isS3Url } from '../s3/url.ts';
import type { ClusterRecord } from '../state/record.ts';
import type { Environment } from '../util/process.ts';
import type { Context } from './context.ts';
import { withProxy } from './release-request.ts';
import { readCredential } from './secrets.ts';

type Stored = Pick<ClusterRecord, 'cluster' | 'attachments'>;

/** `spec.backups.s3`, with its files and credentials read. */
export async function s3SettingsOf({ cluster, attachments }: Stored, env: Environment): Promise<S3Settings> {
  const { endpoint, region, pathStyle, ca, caFile, accessKeyId, secretAccessKey } = cluster.spec.backups?.s3 ?? {};
  const credentials = accessKeyId &&
    secretAccessKey && {
      accessKeyId: await readCredential(accessKeyId, env),
      secretAccessKey: await readCredential(secretAccessKey, env),
    };
  const attached = caFile && Buffer.from(attachments[caFile] ?? '', 'base64').toString();
  return { endpoint, region, pathStyle, ca: attached || ca, credentials };
}

/** The place that the spec names, which is never a single file. */
export const placeInSpec = (stored: Stored | undefined): string | undefined =>
  stored?.cluster.spec.backups?.to?.replace(/\/*$/, '/');

/** The timer takes the spec's directory for one on the control planes, and a restore for one on this computer. */
export function ofScheduledPlace({ cluster }: Stored): Finding[] {
  const { to, schedule } = cluster.spec.backups ?? {};
  if (schedule === undefined || to === undefined || isS3Url(to)) return [];
  const { name } = cluster.metadata;
  const hosts = cluster.spec.controlPlane.hosts?.map(({ address }) => address).join(', ');
  return [
    {
      code: 'BACKUPS_ON_MACHINES',
      severity: 'warning',
      subject: clusterSubject(name),
      message: `Scheduled backups are in ${to} on the control planes${hosts ? ` (${hosts})` : ''}, but that path is read on this computer.`,
      fix: `Unless it is the same storage, fetch them from each, as with \`ssh HOST sudo tar -cC ${quote(to)} . | tar -xC DIRECTORY\`, and add --from DIRECTORY.`,
    },
  ];
}

/** Runs `use` with a place. With no spec, S3 is reached as the environment says. */
export async function atPlace<T>(
  where: string,
  stored: Stored | undefined,
  context: Pick<Context, 'env' | 'outerEnv'>,
  use: (place: Place) => Promise<T>,
): Promise<T> {
  // A spec that says nothing of backups has no say in where the user's credentials go.
  const env = stored?.cluster.spec.backups ? context.env : (context.outerEnv ?? context.env);
  const place = await openPlace(where, async (name) => {
    const { Bucket } = await import('../s3/bucket.ts');
    if (!stored) return Bucket.open(name, {}, { env });
    return Bucket.open(name, await s3SettingsOf(stored, env), { env: await withProxy(stored.cluster.spec, env) });
  });
  try {
    return await use(place);
  } finally {
    await place.close();
  }
}
