import { clusterSubject, type Finding, type Severity } from '../../model/finding.ts';
import type { ClusterRecord } from '../../state/record.ts';
import type { CertificateStatus } from './survey.ts';

/** Replacing an authority is weeks of planning, so that is told of much earlier. */
const AUTHORITY_NOTICE_DAYS = 365;
const MOST_QUOTED = 8;

const REPLACE_AUTHORITY =
  'Slipway cannot replace an authority, and renewing what it signed does not help. Replace it by hand as "Manual Rotation of CA Certificates" in the Kubernetes documentation says, or move the workloads to a new cluster.';

const placeOf = ({ machine, name }: CertificateStatus): string =>
  machine ? `${name} on ${machine}` : `the state's ${name}`;
const dayOf = ({ notAfter }: CertificateStatus): string => notAfter?.slice(0, 10) ?? '';

/** One finding for each kind of trouble, which names the most urgent certificate. */
export function certificateFindings(cluster: string, statuses: readonly CertificateStatus[]): Finding[] {
  const renew = `Run \`slipway certs renew ${cluster}\`.`;
  const sorted = statuses.toSorted((a, b) => (a.notAfter ?? '').localeCompare(b.notAfter ?? ''));
  const about = (
    code: Uppercase<string>,
    severity: Severity,
    applies: (each: CertificateStatus) => boolean,
    say: (first: CertificateStatus, more: string) => string,
    fix: string,
  ): Finding[] => {
    const all = sorted.filter(applies);
    const [first] = all;
    if (!first) return [];
    const more = all.length > 1 ? `, and ${all.length - 1} more` : '';
    const evidence = all.slice(0, MOST_QUOTED).map((each) => ({
      source: placeOf(each),
      text: each.notAfter ? `valid until ${each.notAfter}` : (each.path ?? ''),
    }));
    return [{ code, severity, subject: clusterSubject(cluster), message: say(first, more), fix, evidence }];
  };
  const isLeaf = ({ kind }: CertificateStatus): boolean => kind !== 'authority';
  const stopsSomething = (each: CertificateStatus): boolean => each.status === 'expired' && each.kind !== 'self-signed';
  return [
    ...about(
      'AUTHORITY_EXPIRED',
      'error',
      (each) => !isLeaf(each) && each.status === 'expired',
      (first) =>
        `The certificate authority ${first.name} expired on ${dayOf(first)}, so nothing that it signed is trusted any more.`,
      REPLACE_AUTHORITY,
    ),
    ...about(
      'CERTIFICATE_EXPIRED',
      'error',
      (each) => isLeaf(each) && stopsSomething(each),
      (first, more) => `Certificates have expired: ${placeOf(first)} on ${dayOf(first)}${more}.`,
      renew,
    ),
    ...about(
      'CERTIFICATE_UNREADABLE',
      'error',
      ({ status }) => status === 'unreadable',
      (first, more) => `Files do not hold exactly one certificate that can be read: ${placeOf(first)}${more}.`,
      'Put back a copy of the file, or replace the machine with `slipway machine replace`.',
    ),
    ...about(
      'CERTIFICATE_EXPIRING',
      'warning',
      (each) => isLeaf(each) && !stopsSomething(each) && each.status.startsWith('expir'),
      (first, more) => `Certificates are due for renewal: ${placeOf(first)} (${dayOf(first)})${more}.`,
      renew,
    ),
    ...about(
      'AUTHORITY_EXPIRING',
      'warning',
      (each) => !isLeaf(each) && each.status !== 'expired' && (each.daysLeft ?? Infinity) < AUTHORITY_NOTICE_DAYS,
      (first) => `The certificate authority ${first.name} expires on ${dayOf(first)}, and with it all that it signed.`,
      REPLACE_AUTHORITY,
    ),
  ];
}

/** After an interruption the files may look right while programs still run on the old ones. */
export function unfinishedFindings({ cluster, pki, rotations = {} }: ClusterRecord): Finding[] {
  const { name } = cluster.metadata;
  const begun = {
    'certs renew': rotations.certificates,
    'rotate encryption-key': pki.encryption?.rotation,
    'rotate ssh-key': rotations.sshKey,
    'rotate credentials': rotations.credentials,
  };
  return Object.entries(begun)
    .filter(([, state]) => state)
    .map(([command]) => ({
      code: 'ROTATION_UNFINISHED',
      severity: 'warning',
      subject: clusterSubject(name),
      message: `\`slipway ${command}\` has begun and not finished.`,
      fix: `Unless it is still at work, run \`slipway ${command} ${name}\` again.`,
    }));
}
