import * as z from 'zod';
import { durationOf } from '../../util/duration.ts';
import { caFields, complaint, line, oneCa, secretRef, url } from './fields.ts';

const NAMED_SCHEDULES: Readonly<Record<string, string>> = { hourly: '1h', daily: '24h', weekly: '168h' };
const SHORTEST_MS = 60_000;

/** The time between two scheduled backups; nothing for what is no schedule. */
export function scheduleMs(schedule: string): number | undefined {
  const ms = durationOf(Object.hasOwn(NAMED_SCHEDULES, schedule) ? (NAMED_SCHEDULES[schedule] ?? '') : schedule);
  return ms !== undefined && ms >= SHORTEST_MS ? ms : undefined;
}

const place = line.regex(
  /^(s3:\/\/[a-z0-9][-a-z0-9.]{1,61}[a-z0-9](\/.*)?|\/.*)$/,
  complaint('is neither a bucket nor an absolute path', 'Write s3://BUCKET/PREFIX, or a path that begins with "/".'),
);

const recipient = z
  .string()
  .regex(
    /^age1[02-9ac-hj-np-z]{58}$/,
    complaint('is not an age public key', 'Write the key that begins with age1, as `age-keygen -y KEY_FILE` prints it.'),
  );

const s3 = z.strictObject({
  endpoint: url().optional().describe("The URL of the service. By default AWS_ENDPOINT_URL_S3, or else Amazon's."),
  region: line.optional().describe('The region. By default AWS_REGION.'),
  pathStyle: z.boolean().optional().describe('Name the bucket in the path and not in the host. By default with an endpoint.'),
  accessKeyId: secretRef.optional().describe('The access key. By default AWS_ACCESS_KEY_ID.'),
  secretAccessKey: secretRef.optional().describe('Its secret. By default AWS_SECRET_ACCESS_KEY.'),
  ...caFields("The CA that signed the service's certificate."),
}).superRefine(oneCa).superRefine(({ accessKeyId, secretAccessKey }, context) => {
  if (!accessKeyId !== !secretAccessKey)
    context.addIssue(complaint('has only one of accessKeyId and secretAccessKey', 'Give both, or neither.').error);
});

export const backups = z
  .strictObject({
    to: place
      .optional()
      .describe('Where backups go: s3://BUCKET/PREFIX, or a directory on the computer that makes the backup.'),
    encrypt: z.boolean().default(true).describe("Encrypt backups with age. They hold all of the cluster's keys."),
    recipients: z
      .array(recipient)
      .default([])
      .describe('The age public keys that can open a backup. With none, Slipway makes a key and keeps it in the state.'),
    schedule: z
      .string()
      .refine(
        (value) => scheduleMs(value) !== undefined,
        complaint('is not a schedule', 'Write hourly, daily, weekly, or a time from 1m to 168h, such as 6h.'),
      )
      .optional()
      .describe('How often the control planes make a backup: hourly, daily, weekly, or a time such as 6h.'),
    retention: z.int().min(1).default(14).describe('How many scheduled backups are kept.'),
    s3: s3.prefault({}).describe('How to reach the bucket.'),
  })
  .superRefine(({ to, schedule, encrypt, recipients, s3: login }, context) => {
    if (schedule !== undefined && to?.startsWith('s3://') && !login.accessKeyId) {
      const fix = 'Add s3.accessKeyId and s3.secretAccessKey. They are stored on the control planes, so let them reach only this path.';
      context.addIssue(complaint('has a schedule for a bucket, but no credentials', fix).error);
    }
    if (schedule !== undefined && to === undefined)
      context.addIssue(complaint('has a schedule but no place', 'Add to: s3://BUCKET/PREFIX, or a directory.').error);
    if (!encrypt && recipients.length > 0)
      context.addIssue(complaint('has recipients, but encrypt is false', 'Remove one of the two.').error);
  });
