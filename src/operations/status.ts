import { conditionOf, isNodeReady, kubeletVersionOf } from '../kube/objects.ts';
import { messageOf } from '../model/error.ts';
import { clusterSubject, type Finding, isError, machineSubject } from '../model/finding.ts';
import type { ClusterStatus, MachineStatus } from '../model/results.ts';
import { providerName } from '../spec/groups.ts';
import type { MachineRecord } from '../state/record.ts';
import { within } from '../util/deadline.ts';
import { certificateWarnings } from './certs/check.ts';
import type { Context } from './context.ts';
import { examine } from './examine.ts';
import { inspecting } from './lookup.ts';
import { type ApiObservation, observeApi } from './observe.ts';
import { redactedDiagnosis } from './redaction.ts';
import { etcdMembersOf } from './roster.ts';
import { scheduleWarnings } from './schedule/index.ts';
import type { Session } from './session.ts';

const DEADLINE_MS = 4000;

type Verdict = readonly [state: MachineStatus['state'], reason?: string | undefined, serves?: MachineStatus['serves']];

/** Whether the machine's own servers serve, and why not. A Node stays Ready while they are down. */
async function askServers(
  session: Session,
  machine: MachineRecord,
): Promise<{ problem?: string | undefined; serves?: MachineStatus['serves'] }> {
  const signal = within(session.context.signal, DEADLINE_MS);
  const silent = (asked: string) => (error: unknown) =>
    `${asked} on ${machine.name} does not serve: ${messageOf(error)}`;
  const askEtcd = async (): Promise<string | undefined> => {
    const etcd = await session.clients.etcd(machine);
    await etcd.read(signal);
    return (await etcd.alarms(signal)).length > 0 ? `etcd on ${machine.name} has raised an alarm` : undefined;
  };
  const askApi = async (): Promise<undefined> =>
    void (await (await session.clients.apiServer(machine)).text('/readyz', signal));
  const [hasEtcd, hasApi] = [etcdMembersOf(session.record).includes(machine), machine.role === 'control-plane'];
  if (!hasEtcd && !hasApi) return {};
  const [etcd, api] = await Promise.all([
    hasEtcd ? askEtcd().catch(silent('etcd')) : undefined,
    hasApi ? askApi().catch(silent('The API server')) : undefined,
  ]);
  return { problem: etcd ?? api, serves: { ...(hasApi && { apiServer: !api }), ...(hasEtcd && { etcd: !etcd }) } };
}

async function judge(
  session: Session,
  machine: MachineRecord,
  observing: Promise<ApiObservation | string>,
): Promise<Verdict> {
  const seen = session.machine(machine);
  if (seen?.state !== 'running')
    return [
      !seen ? 'missing' : seen.state === 'stopped' && !seen.unfinished ? 'stopped' : 'unknown',
      session.outage(machine),
    ];
  if (!session.record.initialized) return ['not-joined'];
  const { problem, serves } = await askServers(session, machine);
  if (problem) return ['not-ready', problem, serves];
  if (machine.role === 'etcd') return ['ready', undefined, serves];
  const api = await observing;
  if (typeof api === 'string') return ['unknown', undefined, serves];
  const node = api.nodes.get(machine.name);
  if (!node) return ['not-joined', `${machine.name} has no Node`, serves];
  return isNodeReady(node)
    ? ['ready', undefined, serves]
    : ['not-ready', `${machine.name} is not Ready: ${conditionOf(node, 'Ready')?.message}`, serves];
}

/** The root causes that show without a probe. */
async function causesOf(session: Session): Promise<Finding[]> {
  const { context, record } = session;
  if (record.phase === 'deleting' || record.machines.every((machine) => session.outage(machine))) return [];
  const { signal } = context;
  const examination = { depth: 'passive', changing: record.phase === 'creating' } as const;
  const snapshot = await examine({ session }, examination, { signal, progress: () => undefined });
  const { causes } = (await redactedDiagnosis(snapshot, { session }, signal)).diagnosis;
  return causes.map(({ code, subject, summary, fix, evidence }) => ({
    code,
    severity: 'error',
    subject,
    message: summary,
    fix,
    evidence,
  }));
}

/** A look at the machines, the servers and the cluster's objects. `doctor` and `verify` send real traffic as well. */
export function status(context: Context, given?: string): Promise<ClusterStatus> {
  return inspecting(context, given, async (session) => {
    const { record, name } = session;
    const observing = observeApi(session, context.signal);
    const [api, causes, dates, backups, ...verdicts] = await Promise.all([
      observing,
      causesOf(session),
      certificateWarnings(session),
      scheduleWarnings(session),
      ...record.machines.map((machine) => judge(session, machine, observing)),
    ]);
    const findings: Finding[] = [];
    const ofCluster = (code: Uppercase<string>, message: string, command: string): void =>
      void findings.push({
        code,
        severity: 'error',
        subject: clusterSubject(name),
        message,
        fix: `Run \`slipway ${command} ${name}\`.`,
      });
    if (record.phase === 'creating') ofCluster('CLUSTER_NOT_CREATED', 'Its creation has not finished.', 'apply');
    else if (record.phase === 'deleting') ofCluster('CLUSTER_DELETING', 'Its deletion has not finished.', 'delete');
    else if (record.restore) ofCluster('RESTORE_UNFINISHED', 'Its restore has not finished.', 'restore');
    else if (verdicts.every(([state]) => state === 'stopped')) ofCluster('CLUSTER_STOPPED', 'It is stopped.', 'start');
    else if (typeof api === 'string') ofCluster('API_UNREACHABLE', `The API is unavailable: ${api}.`, 'doctor');
    findings.push(...causes, ...dates.filter(({ code }) => !causes.some((cause) => cause.code === code)), ...backups);

    const machines = record.machines.map((machine, index): MachineStatus => {
      const [state, reason, serves] = verdicts[index] ?? ['unknown'];
      const node = typeof api === 'string' ? undefined : api.nodes.get(machine.name);
      const explained = causes.some(({ subject }) => subject.name === machine.name);
      if (reason && !explained && findings[0]?.code !== 'CLUSTER_STOPPED') {
        const fix = `Run \`slipway ${state === 'stopped' ? 'start' : 'doctor'} ${name}\`.`;
        findings.push({
          code: 'MACHINE_UNHEALTHY',
          severity: 'error',
          subject: machineSubject(machine.name),
          message: reason,
          fix,
        });
      }
      return {
        name: machine.name,
        role: machine.role,
        group: machine.group,
        address: machine.addresses?.[0] ?? null,
        state,
        version: node && kubeletVersionOf(node),
        serves,
      };
    });
    const healthy = !findings.some(isError) && machines.every(({ state }) => state === 'ready');
    return { name, healthy, version: record.version, provider: providerName(record.cluster.spec), machines, findings };
  });
}
