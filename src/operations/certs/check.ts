import { type Finding, isError } from '../../model/finding.ts';
import type { Context } from '../context.ts';
import { inspecting } from '../lookup.ts';
import type { Observation } from '../observe.ts';
import { isEstablished, isSettled } from '../roster.ts';
import type { Session } from '../session.ts';
import { certificateFindings, unfinishedFindings } from './findings.ts';
import { type CertificateStatus, statusesOf, surveyCertificates } from './survey.ts';

export interface CertificateReport {
  readonly name: string;
  /** Every machine was asked, and nothing has expired or is about to. */
  readonly ok: boolean;
  readonly certificates: readonly CertificateStatus[];
  readonly findings: readonly Finding[];
}

async function report(session: Session, days?: number): Promise<CertificateReport> {
  const { record, name, context } = session;
  const { holdings, silent } = await surveyCertificates(session, record.machines.filter(isSettled), context.signal);
  const certificates = statusesOf(record.pki, holdings, days);
  const unfinished = unfinishedFindings(record);
  const ok =
    silent.length === 0 && !record.rotations?.certificates && certificates.every(({ status }) => status === 'valid');
  return { name, ok, certificates, findings: [...certificateFindings(name, certificates), ...silent, ...unfinished] };
}

/** Reads the files on the machines, so it works while the API is down. */
export const checkCertificates = (context: Context, name?: string, days?: number): Promise<CertificateReport> =>
  inspecting(context, name, (session) => report(session, days));

/** For `status`, whose own diagnosis says which machines are silent and what an expired certificate has broken. */
export async function certificateWarnings(session: Session): Promise<Finding[]> {
  if (session.record.phase === 'deleting') return [];
  const { findings } = await report(session);
  return findings
    .filter(({ subject }) => subject.kind === 'Cluster')
    .map((finding) => (finding.code === 'AUTHORITY_EXPIRED' ? finding : { ...finding, severity: 'warning' }));
}

/** Nothing that `apply` does brings back an API that expired certificates keep down, so it says that at once. */
export async function expiryBehindSilence(
  session: Session,
  seen: Observation,
  signal: AbortSignal,
): Promise<Finding[]> {
  const { record, name } = session;
  // What is stopped must be started first, or a renewal could not reach it.
  const whole = seen.inventory.infrastructure && seen.inventory.machines.every(({ state }) => state !== 'stopped');
  if (seen.api || !whole || !isEstablished(record) || record.restore) return [];
  const servers = record.machines.filter(
    (machine) => machine.role !== 'worker' && isSettled(machine) && seen.facts.has(machine.name),
  );
  const { holdings } = await surveyCertificates(session, servers, signal);
  const vital = statusesOf(record.pki, holdings).filter(
    (each) =>
      each.status === 'expired' && /^(ca|apiserver|apiserver-etcd-client|etcd-(ca|server|peer))$/.test(each.name),
  );
  return certificateFindings(name, vital).filter(isError);
}
