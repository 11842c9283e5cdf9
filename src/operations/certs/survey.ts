import { X509Certificate } from 'node:crypto';
import { authoritiesOf, type Found, type Holdings, isSelfMade, readHoldings } from '../../kubeadm/certificates.ts';
import { DAY_MS } from '../../kubeadm/pki.ts';
import { findingOf } from '../../model/error.ts';
import { type Finding, machineSubject } from '../../model/finding.ts';
import type { MachineRecord, Pki } from '../../state/record.ts';
import { mapLimit } from '../../util/concurrency.ts';
import { within } from '../../util/deadline.ts';
import type { Session } from '../session.ts';

const WARNING_DAYS = 30;
const ANSWER_DEADLINE_MS = 15_000;
const HOSTS_AT_ONCE = 64;

export interface CertificateStatus {
  /** Null for those in the state: the authorities, and the administrator's. */
  readonly machine: string | null;
  readonly name: string;
  readonly path: string | null;
  /** `automatic`: the kubelet renews it. `self-signed`: the kubelet made it, and nothing verifies it. */
  readonly kind: 'authority' | 'certificate' | 'automatic' | 'self-signed';
  readonly subject: string | null;
  readonly notAfter: string | null;
  /** Whole days; negative once it has expired. */
  readonly daysLeft: number | null;
  readonly status: 'valid' | 'expiring' | 'expired' | 'unreadable';
}

export interface Survey {
  readonly holdings: ReadonlyMap<MachineRecord, Holdings>;
  /** One for each machine that could not be asked. */
  readonly silent: readonly Finding[];
}

export async function surveyCertificates(
  session: Session,
  machines: readonly MachineRecord[],
  outer: AbortSignal,
): Promise<Survey> {
  const answers = await mapLimit(machines, HOSTS_AT_ONCE, async (machine) => {
    const signal = within(outer, ANSWER_DEADLINE_MS);
    try {
      return { held: [[machine, await readHoldings(session.host(machine), machine.role, signal)] as const] };
    } catch (error) {
      outer.throwIfAborted();
      const slow = signal.aborted && {
        message: `${machine.name} did not list its certificates within ${ANSWER_DEADLINE_MS / 1000} s.`,
      };
      return { silent: { ...findingOf(error), ...slow, subject: machineSubject(machine.name) } };
    }
  });
  return {
    holdings: new Map(answers.flatMap(({ held = [] }) => held)),
    silent: answers.flatMap(({ silent }) => silent ?? []),
  };
}

type Place = Pick<CertificateStatus, 'machine' | 'name' | 'path' | 'kind'>;

function judge(place: Place, certificate: X509Certificate | undefined, days: number): CertificateStatus {
  if (!certificate) return { ...place, subject: null, notAfter: null, daysLeft: null, status: 'unreadable' };
  const [start, end] = [Date.parse(certificate.validFrom), Date.parse(certificate.validTo)];
  const left = end - Date.now();
  // A kubelet renews before nine tenths of a certificate's life have passed, however short that is.
  const due = left < days * DAY_MS && (place.kind !== 'automatic' || left < (end - start) / 10 || days > WARNING_DAYS);
  return {
    ...place,
    subject: certificate.subject.replaceAll('\n', ', '),
    notAfter: new Date(end).toISOString(),
    daysLeft: Math.floor(left / DAY_MS),
    status: left < 0 ? 'expired' : due ? 'expiring' : 'valid',
  };
}

export function statusOfFound(machine: string, found: Found, days: number = WARNING_DAYS): CertificateStatus {
  const kinds = {
    authority: 'authority',
    rotated: 'automatic',
    pair: 'certificate',
    kubeconfig: 'certificate',
  } as const;
  const kind = isSelfMade(found) ? 'self-signed' : kinds[found.form];
  return judge({ machine, name: found.name, path: found.path, kind }, found.chain[0], days);
}

export function statusesOf(pki: Pki, holdings: Survey['holdings'], days: number = WARNING_DAYS): CertificateStatus[] {
  const stored = Object.entries({ ...authoritiesOf(pki), kubeconfig: pki.admin }).map(([name, { certificate }]) =>
    judge(
      { machine: null, name, path: null, kind: name === 'kubeconfig' ? 'certificate' : 'authority' },
      new X509Certificate(certificate),
      days,
    ),
  );
  return [
    ...stored,
    ...[...holdings].flatMap(([{ name }, { found }]) => found.map((each) => statusOfFound(name, each, days))),
  ];
}
