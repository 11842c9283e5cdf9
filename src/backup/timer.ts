import { createHash } from 'node:crypto';
import { hasStamp, writeStamp } from '../host/facts.ts';
import { FILE_FUNCTIONS, HOME, type HostFile, writeFiles } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { quote } from '../host/quote.ts';
import { parseReport, runScript } from '../host/script.ts';
import { bucketUrl, DEFAULT_REGION, type S3Credentials, type S3Settings } from '../s3/settings.ts';
import { escape, folderOf, isS3Url, parseS3Url } from '../s3/url.ts';
import { readAsset } from '../util/assets.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { idPrefixOf } from './format.ts';
import { TIMER_FOLDER as FOLDER } from './timer-state.ts';

// The timer that makes backups on a control plane: its files, and what it has to tell.

const UNIT = 'slipway-backup';
const UNITS = `/etc/systemd/system/${UNIT}`;
const DESCRIPTION = '[Unit]\nDescription=Back up the Kubernetes cluster\n\n';

export const AGE_PATH = '/opt/slipway/bin/age';

export interface TimerSettings {
  readonly name: string;
  readonly id: string;
  readonly to: string;
  readonly periodMs: number;
  readonly retention: number;
  /** None for no encryption. */
  readonly recipients: readonly string[];
  readonly s3: S3Settings;
  readonly proxy: Readonly<Record<string, string>>;
}

export const timerScripts = (): HostFile[] => [
  { path: `${FOLDER}/backup.sh`, content: readAsset('backup/scheduled.sh') },
  { path: `${FOLDER}/s3.sh`, content: readAsset('backup/s3.sh') },
];

/** How often a control plane looks whether a backup is due, and so how soon one that failed is tried again. */
export const tickMs = (periodMs: number): number => Math.min(Math.max(Math.round(periodMs / 12), 10_000), 300_000);

/** The first key of the signature's chain, as HMAC takes it: hashed if it is longer than a block. */
function signingKeyOf({ secretAccessKey }: S3Credentials): string {
  const key = Buffer.from(`AWS4${secretAccessKey}`);
  return (key.length > 64 ? createHash('sha256').update(key).digest() : key).toString('hex');
}

function bucketVariables({ to, s3 }: TimerSettings): Record<string, string> {
  const { endpoint, region = DEFAULT_REGION, pathStyle, ca, credentials } = s3;
  if (!credentials) throw new TypeError('A timer cannot write to S3 without credentials.');
  const place = parseS3Url(to);
  const { origin, host, pathname } = new URL(bucketUrl(place.bucket, { endpoint, region, pathStyle }));
  return {
    S3_ORIGIN: origin,
    S3_HOST: host,
    S3_BUCKET: pathname,
    S3_FOLDER: pathname + folderOf(place).split('/').map(escape).join('/'),
    S3_PREFIX: escape(folderOf(place)),
    S3_REGION: region,
    S3_CA: ca ? `${FOLDER}/ca.crt` : '',
    S3_ID: credentials.accessKeyId,
    S3_KEY: signingKeyOf(credentials),
  };
}

function timerFiles(settings: TimerSettings): HostFile[] {
  const { name, id, to, periodMs, retention, recipients, s3, proxy } = settings;
  const variables = {
    NAME: name,
    ID: id,
    ID_PREFIX: idPrefixOf(id),
    PERIOD: String(Math.round(periodMs / 1000)),
    RETENTION: String(retention),
    RECIPIENTS: recipients.join(' '),
    // Another place or key gets a backup at once, and not only in the next period.
    DESTINATION: fingerprint([to, s3.endpoint, recipients]),
    DIRECTORY: isS3Url(to) ? '' : to,
    ...(isS3Url(to) && bucketVariables(settings)),
  };
  const lines = (values: Record<string, string>, start = ''): string =>
    Object.entries(values)
      .map(([key, value]) => `${start}${key}=${quote(value)}\n`)
      .join('');
  const service = `Type=oneshot\nNice=10\nTimeoutStartSec=1h\nExecStart=/bin/sh ${FOLDER}/backup.sh run`;
  const timer = `OnActiveSec=10s\nOnUnitInactiveSec=${tickMs(periodMs)}ms\nAccuracySec=1s`;
  return [
    ...timerScripts(),
    { path: `${FOLDER}/settings`, content: lines(variables) + lines(proxy, 'export ') },
    ...(s3.ca ? [{ path: `${FOLDER}/ca.crt`, content: s3.ca }] : []),
    { path: `${UNITS}.service`, content: `${DESCRIPTION}[Service]\n${service}\n`, mode: '0644' },
    {
      path: `${UNITS}.timer`,
      content: `${DESCRIPTION}[Timer]\n${timer}\n\n[Install]\nWantedBy=timers.target\n`,
      mode: '0644',
    },
  ];
}

/** Which of the programs that a backup needs the machine lacks. */
export async function lackingPrograms(host: Host, signal: AbortSignal): Promise<string[]> {
  const text = 'for name in curl tar gzip age; do command -v $name >/dev/null || echo lacks=$name; done';
  return parseReport(await runScript(host, { purpose: 'look for its programs', text }, signal))('lacks');
}

/** New settings are tried first. If they fail, those from before stay, and the timer goes on with them. */
export async function installTimer(
  host: Host,
  settings: TimerSettings,
  stamp: string,
  signal: AbortSignal,
): Promise<void> {
  const text = `${FILE_FUNCTIONS}
${hasStamp('cluster', settings.id)} || exit 0
mkdir -p ${FOLDER}
cd ${FOLDER}
[ -d before ] || { mkdir before; cp -p settings ca.crt before 2>/dev/null || true; }
${writeFiles(timerFiles(settings))}
if ! sh backup.sh check; then
  rm -f settings ca.crt; cp -p before/* . 2>/dev/null || true; rm -r before
  exit 1
fi
rm -rf before last failure
date +%s >since
systemctl daemon-reload
systemctl -q enable ${UNIT}.timer
systemctl restart ${UNIT}.timer
${writeStamp('backups', stamp)}`;
  const fix = 'Check spec.backups, and that the control planes can reach that place. Then repeat the command.';
  await runScript(host, { purpose: `write to ${settings.to}`, lock: 'backup-timer', text, fix }, signal);
}

/** The backups themselves stay. */
export async function removeTimer(host: Host, signal: AbortSignal): Promise<void> {
  const text = `systemctl -q disable --now ${UNIT}.timer 2>/dev/null || true
systemctl stop ${UNIT}.service 2>/dev/null || true
systemctl reset-failed ${UNIT}.service 2>/dev/null || true
rm -rf ${UNITS}.timer ${UNITS}.service ${FOLDER} ${AGE_PATH}
systemctl daemon-reload
rm -f ${HOME}/stamps/backups`;
  await runScript(host, { purpose: 'remove the timer for backups', lock: 'backup-timer', text }, signal);
}

/** The times are in milliseconds before now, by the machine's own clock. */
export interface TimerReport {
  readonly active: boolean;
  readonly installedAgo: number | undefined;
  /** The newest backup that it knows of, by whichever control plane. */
  readonly lastAgo: number | undefined;
  readonly failure: { readonly ago: number; readonly reason: string } | undefined;
}

export async function timerReport(host: Host, signal: AbortSignal): Promise<TimerReport> {
  const text = `echo "now=$(date +%s)"
echo "timer=$(systemctl is-active ${UNIT}.timer || true)"
for name in since last failure; do [ ! -f ${FOLDER}/$name ] || printf '%s=%s\\n' $name "$(cat ${FOLDER}/$name)"; done`;
  const all = parseReport(await runScript(host, { purpose: 'tell of its backups', text }, signal));
  const agoOf = (key: string): number | undefined => {
    const ms = (Number(all('now')[0]) - parseInt(all(key)[0] ?? '', 10)) * 1000;
    return Number.isNaN(ms) ? undefined : ms;
  };
  const [ago, reason = ''] = [agoOf('failure'), all('failure')[0]?.replace(/^\d+ /, '').trim()];
  return {
    active: all('timer')[0] === 'active',
    installedAgo: agoOf('since'),
    lastAgo: agoOf('last'),
    failure: ago === undefined ? undefined : { ago, reason },
  };
}
