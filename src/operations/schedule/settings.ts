import { timerScripts, type TimerSettings } from '../../backup/timer.ts';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import { proxyEnvironment } from '../../node/proxy.ts';
import { isS3Url, parseS3Url } from '../../s3/url.ts';
import { resolveAccess } from '../../s3/settings.ts';
import { scheduleMs } from '../../spec/schema/backups.ts';
import type { ClusterRecord } from '../../state/record.ts';
import { fingerprint } from '../../util/fingerprint.ts';
import type { Environment } from '../../util/process.ts';
import { s3SettingsOf } from '../backup-place.ts';
import { readCredential } from '../secrets.ts';
import { contentFingerprint } from '../stamps.ts';

export type Logins = Pick<TimerSettings, 's3' | 'proxy'>;

/** The parts of the spec that a timer is made from, if it has a schedule. */
export function scheduleOf({
  cluster,
}: ClusterRecord): Pick<TimerSettings, 'to' | 'periodMs' | 'retention'> | undefined {
  const { schedule, to, retention = 1 } = cluster.spec.backups ?? {};
  const periodMs = schedule === undefined ? undefined : scheduleMs(schedule);
  return periodMs === undefined || to === undefined ? undefined : { to, periodMs, retention };
}

/** What the spec's references give just now. The caller's own AWS login is never sent to a machine. */
export async function loginsOf(record: ClusterRecord, env: Environment): Promise<Logins> {
  const { spec } = record.cluster;
  if (!isS3Url(spec.backups?.to ?? '')) return { s3: {}, proxy: {} };
  parseS3Url(spec.backups?.to ?? '');
  const secret = (reference: Parameters<typeof readCredential>[0]): Promise<string> => readCredential(reference, env);
  const nothingElse = { AWS_CONFIG_FILE: '/dev/null', AWS_SHARED_CREDENTIALS_FILE: '/dev/null' };
  return {
    s3: await resolveAccess(await s3SettingsOf(record, env), nothingElse),
    proxy: await proxyEnvironment({ spec, peers: [], endpoint: { host: 'localhost', port: 0 }, secret }),
  };
}

/** A timer that is given only the spec must not write to another server than `slipway backup` on this computer does. */
export async function unstatedSettings(record: ClusterRecord, { s3 }: Logins, env: Environment): Promise<Finding[]> {
  if (!s3.credentials) return [];
  const here = await resolveAccess(s3, env).catch(() => undefined);
  if (here?.endpoint === undefined || here.endpoint === s3.endpoint) return [];
  return [
    {
      code: 'BACKUP_ENDPOINT_UNSTATED',
      severity: 'error',
      subject: clusterSubject(record.cluster.metadata.name),
      message: `This computer reaches S3 at ${here.endpoint}, but the control planes go by the spec, which names no endpoint and so means AWS.`,
      fix: 'Write the endpoint in spec.backups.s3.endpoint.',
    },
  ];
}

/** Three fingerprints: of the spec, of this Slipway's scripts, and of the logins. The first two need no credential. */
export function stampParts(record: ClusterRecord, logins: Logins | undefined): string[] {
  const { backups, proxy } = record.cluster.spec;
  const ownKey = backups?.encrypt && backups.recipients.length === 0 ? record.backupKey?.recipient : undefined;
  // Where a credential is kept differs from one colleague's computer to the next.
  const stated = { ...backups, s3: { ...backups?.s3, accessKeyId: undefined, secretAccessKey: undefined } };
  return [
    contentFingerprint(
      [stated, ownKey, proxy && { ...proxy, username: undefined, password: undefined }],
      record.attachments,
    ),
    fingerprint(timerScripts()),
    ...(logins ? [fingerprint([record.id, logins])] : []),
  ];
}
