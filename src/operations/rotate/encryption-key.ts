import type { Step, Task } from '../../engine/step.ts';
import { FILE_FUNCTIONS, writeFiles } from '../../host/files.ts';
import { parseReport, runScript } from '../../host/script.ts';
import { resealPath } from '../../host/seal.ts';
import { reencryptSecrets } from '../../kube/reencrypt.ts';
import { ENCRYPTION_CONFIG } from '../../kubeadm/api-server.ts';
import { MANIFESTS } from '../../kubeadm/configure.ts';
import {
  encryptionConfig,
  everyKeyOf,
  keysInUse,
  keysOfConfig,
  nextPhase,
  type Phase,
  PHASES,
  storedPrefix,
} from '../../kubeadm/encryption.ts';
import { refuseOnErrors, SlipwayError } from '../../model/error.ts';
import { clusterSubject, type Finding, machineSubject } from '../../model/finding.ts';
import type { MachineRecord } from '../../state/record.ts';
import type { Context } from '../context.ts';
import { confirmGeneration } from '../generation.ts';
import { changing } from '../lookup.ts';
import { change, inTurn, machineStep, MINUTE } from '../planner/work.ts';
import { controlPlanesOf } from '../roster.ts';
import type { Session } from '../session.ts';
import { requireSpareApi, someVoter } from '../steps/quorum.ts';
import { apiComponentsOf, restart } from '../steps/restart.ts';
import { ailingFirst, begin, checking, finish, look, restartCost, type Rotated, turnoverFindings } from './frame.ts';

const TITLES: Readonly<Record<Phase, string>> = {
  add: 'adding the new key',
  promote: 'writing with the new key',
  rewrite: 'rewriting the Secrets',
  drop: 'dropping the old key',
};

const REASONS: Readonly<Record<Phase, string>> = {
  add: 'restart its API server, which then also reads with the new key',
  promote: 'restart its API server, which then writes with the new key',
  rewrite: 'store every Secret with the new key',
  drop: 'restart its API server without the old key',
};

function refuseUnmanaged({ record, name }: Session): void {
  const { encryptSecrets, apiServer } = record.cluster.spec.kubernetes;
  const own = 'encryption-provider-config' in apiServer.extraArgs;
  if (encryptSecrets && !own) return;
  throw new SlipwayError(
    `"${name}" ${own ? 'has an encryption configuration of your own' : 'does not encrypt its Secrets'}, so Slipway holds no key that it uses.`,
    {
      code: 'ROTATION_UNSUPPORTED',
      subject: clusterSubject(name),
      fix: own
        ? 'Rotate the key in your own configuration.'
        : 'There is nothing to rotate while kubernetes.encryptSecrets is false.',
    },
  );
}

/** Overwriting a key that the record lacks would lose every Secret that was written with it. */
async function foreignKeyFindings(session: Session, machine: MachineRecord, signal: AbortSignal): Promise<Finding[]> {
  const text = `! grep -qF -- --encryption-provider-config=${ENCRYPTION_CONFIG} ${MANIFESTS}/kube-apiserver.yaml ||
  echo "config=$(base64 <${ENCRYPTION_CONFIG} | tr -d '\\n')"`;
  const [config = ''] = parseReport(
    await runScript(session.host(machine), { purpose: 'show its encryption keys', text }, signal),
  )('config');
  const held = keysOfConfig(Buffer.from(config, 'base64').toString());
  const known = everyKeyOf(session.record.pki);
  if (
    held &&
    keysInUse(held).every(({ name, secret }) => known.some((key) => key.name === name && key.secret === secret))
  )
    return [];
  return [
    {
      code: 'ENCRYPTION_CONFIG_CHANGED',
      severity: 'error',
      subject: machineSubject(machine.name),
      message: `The API server on ${machine.name} does not use the keys of the state: ${ENCRYPTION_CONFIG} is missing, unused, or was edited.`,
      fix: `If Secrets were written with a key of your own, first rewrite them with Slipway's. Then run \`slipway apply ${session.name}\`, which puts the file back.`,
    },
  ];
}

/** Stores the keys of a phase before any machine has them, so that the state and its backups can read all that is written. */
async function enter(session: Session, phase: Phase | undefined, signal: AbortSignal): Promise<void> {
  const { pki } = session.record;
  await confirmGeneration(session, signal);
  await session.update(() => pki.encryption?.rotation?.phase === phase || Object.assign(pki, nextPhase(pki)));
}

async function giveKeys(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const { pki } = session.record;
  await requireSpareApi(session, machine, task);
  const file = { path: ENCRYPTION_CONFIG, content: encryptionConfig(pki) };
  const text = [FILE_FUNCTIONS, writeFiles([file]), `sync ${file.path}`, resealPath(file.path)].join('\n');
  await runScript(session.host(machine), { purpose: 'take its encryption keys', lock: 'node', text }, task.signal);
  await restart(session, machine, apiComponentsOf(session, machine), task);
  await session.update(() => pki.encryption?.rotation?.done.push(machine.name));
}

async function rewriteSecrets(session: Session, task: Task): Promise<void> {
  const { pki, cluster } = session.record;
  const root = cluster.spec.kubernetes.apiServer.extraArgs['etcd-prefix'] ?? '/registry';
  const { client } = await someVoter(session, task.signal);
  await reencryptSecrets(await session.clients.endpoint(), { etcd: client, root, prefix: storedPrefix(pki) }, task);
}

async function plan(session: Session, task: Task): Promise<Step[]> {
  const { record } = session;
  refuseUnmanaged(session);
  const { objections } = await look(session, task);
  refuseOnErrors([...objections, ...turnoverFindings(record)]);
  const planes = await ailingFirst(session, controlPlanesOf(record), (machine) => machine, task.signal);
  refuseOnErrors(
    (await Promise.all(planes.map((machine) => foreignKeyFindings(session, machine, task.signal)))).flat(),
  );

  const subject = clusterSubject(session.name);
  const { phase: current, done } = record.pki.encryption?.rotation ?? { phase: 'add', done: [] as string[] };
  const stepsOf = (phase: Phase): Step[] => {
    const [title, reason] = [TITLES[phase], REASONS[phase]];
    const entering: Step = {
      id: `keys/${phase}`,
      title: 'storing the keys',
      subject,
      run: ({ signal }) => enter(session, phase, signal),
    };
    if (phase === 'rewrite') {
      const run = (later: Task): Promise<void> => rewriteSecrets(session, later);
      return [
        entering,
        { id: 'rewrite', title, subject, change: change('update', subject, reason), timeoutMs: 360 * MINUTE, run },
      ];
    }
    const due = planes.filter(({ name }) => phase !== current || !done.includes(name));
    return [
      entering,
      ...due.map((machine) =>
        machineStep(`upkeep/${phase}`, title, machine, (it, later) => giveKeys(session, it, later), {
          change: change('update', machineSubject(machine.name), reason, restartCost(record, machine)),
        }),
      ),
    ];
  };
  return inTurn(PHASES.slice(PHASES.indexOf(current)).flatMap(stepsOf));
}

/** Replaces the key that encrypts Secrets in etcd, or finishes a replacement that was cut short. */
export function rotateEncryptionKey(outer: Context, given?: string): Promise<Rotated & { readonly key: string }> {
  const started = Date.now();
  return changing(outer, given, 'rotate encryption-key', async (session, lock) => {
    const steps = await checking(session, (task) => plan(session, task));
    const changes = await begin(session, steps);
    const proof = await finish(session, lock, steps, () => enter(session, undefined, session.context.signal));
    return {
      name: session.name,
      changes,
      proof,
      key: keysInUse(session.record.pki)[0].name,
      durationMs: Date.now() - started,
    };
  });
}
