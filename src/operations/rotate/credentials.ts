import { createHash } from 'node:crypto';
import { probeEgress } from '../../checks/probes/egress.ts';
import { credentialsFor } from '../../checks/spec.ts';
import type { Step, Task } from '../../engine/step.ts';
import { quote } from '../../host/quote.ts';
import { parseReport, runScript } from '../../host/script.ts';
import { MANIFESTS } from '../../kubeadm/configure.ts';
import { findingOf, refuseOnErrors } from '../../model/error.ts';
import { type Finding, isError, machineSubject } from '../../model/finding.ts';
import { CONTAINERD_CONFIG, containerdFiles, PROXY_SETTINGS } from '../../node/containerd.ts';
import { noProxyList, proxyEnvironment } from '../../node/proxy.ts';
import type { NodeSettings } from '../../node/settings.ts';
import { providedAddons } from '../../spec/groups.ts';
import type { ClusterRecord, MachineRecord } from '../../state/record.ts';
import { mapLimit } from '../../util/concurrency.ts';
import type { Context } from '../context.ts';
import { changing } from '../lookup.ts';
import type { Observation } from '../observe.ts';
import { gapOf, rollStep } from '../planner/rolls.ts';
import { inStages } from '../planner/work.ts';
import { groupOf } from '../roster.ts';
import { withSchedule } from '../schedule/index.ts';
import { readSecret } from '../secrets.ts';
import type { Session } from '../session.ts';
import { workOn } from '../steps/work.ts';
import { begin, checking, finish, look, markUnfinished, type Rotated, turnoverFindings } from './frame.ts';

const HOSTS_AT_ONCE = 32;

/** A place on a machine that holds a credential. `stale` is a shell condition. */
interface Copy {
  readonly what: string;
  readonly stale: string;
  /** It is part of a static pod. */
  readonly component?: boolean;
}

const differs = (path: string, content: string | Uint8Array): string =>
  `[ "$(sha256sum <${quote(path)} | cut -c-64)" != ${createHash('sha256').update(content).digest('hex')} ]`;

const lacks = (path: string, text: string): string => `! printf '%s\\n' ${quote(text)} | grep -qFf - ${quote(path)}`;

async function copiesOn(settings: NodeSettings): Promise<Copy[]> {
  const { spec, group, role } = settings;
  const copies: Copy[] = [];
  const config = (await containerdFiles(settings)).startup.find(({ path }) => path === CONTAINERD_CONFIG);
  if (config && spec.registry.mirrors.some(({ username }) => username))
    copies.push({ what: "the registry mirrors' logins", stale: differs(config.path, config.content) });
  const proxy = spec.proxy?.username && (await proxyEnvironment(settings))['HTTPS_PROXY'];
  if (proxy) copies.push({ what: "the proxy's login", stale: lacks(PROXY_SETTINGS, proxy) });
  if (proxy && role === 'control-plane') {
    const manifest = `${MANIFESTS}/kube-apiserver.yaml`;
    copies.push({
      what: "the API server's login at the proxy",
      stale: `grep -q HTTPS_PROXY ${manifest} && ${lacks(manifest, proxy)}`,
      component: true,
    });
  }
  for (const { path, secret } of group.files)
    if (secret) copies.push({ what: path, stale: differs(path, await settings.secretFile(secret)) });
  return copies;
}

/** The machine's copies that differ from what the references give now, and what the mirrors say to the new logins. */
async function examine(
  session: Session,
  machine: MachineRecord,
  task: Task,
): Promise<{ stale: Copy[]; findings: Finding[] }> {
  const [host, settings] = [session.host(machine), await session.settings(machine, task)];
  const copies = await copiesOn(settings);
  const text = ['true', ...copies.map(({ stale }, index) => `if ${stale}; then echo stale=${index}; fi`)].join('\n');
  const indexes = parseReport(await runScript(host, { purpose: 'compare its credentials', text }, task.signal))(
    'stale',
  );
  const stale = copies.filter((_, index) => indexes.includes(String(index)));
  if (stale.length === 0) return { stale, findings: [] };
  const { spec, secret } = settings;
  const egress = {
    spec,
    secret,
    noProxy: noProxyList(settings),
    attachment: (path: string) => Buffer.from(settings.attachment(path)).toString(),
  };
  return {
    stale,
    findings: await probeEgress({ ...settings, fresh: false, claimed: true }, host, egress, task.signal),
  };
}

/** A machine is rolled with all its settings, so any other change would come along unlisted. */
function pendingFindings({ record, name }: Session, seen: Observation, resumes: boolean): Finding[] {
  return record.machines.flatMap((machine): Finding[] => {
    const facts = seen.facts.get(machine.name);
    const gap = facts && gapOf(record, machine, { ...facts, version: machine.version ?? record.version });
    if (!gap || (resumes && facts.interrupted)) return [];
    const message = `${machine.name} has other changes waiting: ${gap.reason}.`;
    return [
      {
        code: 'CHANGE_UNFINISHED',
        severity: 'error',
        subject: machineSubject(machine.name),
        message,
        fix: `Run \`slipway apply ${name}\` first.`,
      },
    ];
  });
}

/** The record holds add-ons as they were rendered, and only the cluster's file can render them again. */
const addonWarnings = ({ cluster }: ClusterRecord): Finding[] =>
  cluster.spec.addons
    .filter(
      ({ enabled, secretValues, template }) =>
        enabled && (secretValues ?? template?.secretParams ?? template?.secretConfig ?? template?.credentialsFile),
    )
    .map(({ name }) => ({
      code: 'CREDENTIALS_NOT_ROTATED',
      severity: 'warning',
      subject: { kind: 'Addon', name },
      message: `The add-on ${name} holds credentials too, which this command leaves as they are.`,
      fix: 'Run `slipway apply -f FILE` with the new values before you revoke the old ones.',
    }));

/** The provider's login is given to its add-ons by `apply`, and their pods read it only when they start. */
export const providerWarnings = ({ cluster, addons }: ClusterRecord): Finding[] =>
  providedAddons(cluster.spec)
    .filter((name) => addons.wanted.some((addon) => addon.name === name))
    .map((name) => ({
      code: 'CREDENTIALS_NOT_ROTATED',
      severity: 'warning',
      subject: { kind: 'Addon', name },
      message: `The add-on ${name} holds the provider's credentials, which this command leaves as they are.`,
      fix: `Run \`slipway apply ${cluster.metadata.name}\` with the new ones, and restart its pods, before you revoke the old.`,
    }));

async function plan(session: Session, task: Task): Promise<{ steps: Step[]; warnings: Finding[] }> {
  const { record, context } = session;
  const references = credentialsFor(
    record.cluster.spec,
    record.machines.map((machine) => groupOf(record, machine)),
  );
  const read = await Promise.allSettled(references.map((reference) => readSecret(reference, context.env)));
  refuseOnErrors(read.flatMap((result) => (result.status === 'rejected' ? [findingOf(result.reason)] : [])));
  const { seen, objections } = await look(session, task);
  refuseOnErrors([
    ...objections.filter(({ code }) => code !== 'CHANGE_UNFINISHED'),
    ...turnoverFindings(record),
    ...pendingFindings(session, seen, record.rotations?.credentials === true && !record.upgrade),
  ]);
  const holders = references.length > 0 ? record.machines : [];
  const examined = await mapLimit(holders, HOSTS_AT_ONCE, async (machine) => ({
    machine,
    ...(await examine(session, machine, task)),
  }));
  const findings = examined.flatMap((each) => each.findings);
  refuseOnErrors(findings);

  const work = workOn(session, async () => []);
  const rolls = examined.flatMap(({ machine, stale }) => {
    const mending = seen.facts.get(machine.name)?.interrupted === true;
    if (stale.length === 0 && !mending) return [];
    const roll = {
      node: true,
      kubelet: false,
      components: stale.some(({ component }) => component),
      drain: false,
      mending,
    };
    const reason = mending
      ? 'finish a rotation that was cut short'
      : `take up ${stale.map(({ what }) => what).join(', ')}`;
    return [
      { stage: mending ? 'mending' : machine.role, step: rollStep({ view: record, work }, machine, roll, reason) },
    ];
  });
  const stages = ['mending', 'etcd', 'control-plane', 'worker'].map((name) =>
    rolls.filter(({ stage }) => stage === name).map(({ step }) => step),
  );
  const whole = await withSchedule(session, seen.facts, inStages(stages), task.signal);
  refuseOnErrors(whole.findings);
  return {
    steps: [...whole.steps],
    warnings: [...findings, ...whole.findings, ...addonWarnings(record), ...providerWarnings(record)].filter(
      (finding) => !isError(finding),
    ),
  };
}

/** Reads the spec's references anew, tries the values, and brings them to every machine that holds an older copy. */
export function rotateCredentials(outer: Context, given?: string): Promise<Rotated> {
  const started = Date.now();
  return changing(outer, given, 'rotate credentials', async (session, lock) => {
    const { steps, warnings } = await checking(session, (task) => plan(session, task));
    const changes = await begin(session, steps, warnings);
    await markUnfinished(session, { credentials: true });
    const proof = await finish(session, lock, steps, () => markUnfinished(session, { credentials: undefined }));
    return { name: session.name, changes, proof, durationMs: Date.now() - started };
  });
}
