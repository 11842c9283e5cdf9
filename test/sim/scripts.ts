// How a machine answers what Slipway runs on it: the scripts by their purpose, and the uploads.
import { DISCOVERY_FILE, PKI } from '../../src/kubeadm/config.ts';
import { ETCD_MANIFEST, MANIFESTS, STAGED_ETCD_MANIFEST } from '../../src/kubeadm/configure.ts';
import { RECORD_COPY } from '../../src/operations/record-copy.ts';
import { sha256Of } from '../../src/release/cache.ts';
import { hostArchitecture } from '../../src/release/catalog.ts';
import type { Output } from '../../src/util/process.ts';
import { leaderOf, startFounder } from './etcd.ts';
import { join } from './kubeadm.ts';
import { SERVING_CERTIFICATE } from './kubernetes.ts';
import { Exit, KUBELET_CONF, KUBELET_UNIT, type OnMachine, requireContainerd } from './machine.ts';
import { requireFile, startKubelet, syncPods } from './machine.ts';
import { carryOut, report, type Script, unquote, variable, WORD, wordsIn } from './shell.ts';
import { blankMachine, Fault, type SimMachine } from './world.ts';

const seconds = () => Math.floor(Date.now() / 1000);
const active = (unit: unknown) => ['active', unit ? 'active' : 'inactive'] as const;

function facts({ machine }: Script): string {
  const { files, stamps, seals } = machine;
  const present = Object.keys(files).filter((path) => path === KUBELET_CONF || path === ETCD_MANIFEST);
  if (Object.keys(files).some((path) => path.startsWith('/etc/slipway/previous')))
    present.push('/etc/slipway/previous');
  if (machine.etcdData) present.push('/var/lib/etcd/member/wal');
  const drift = Object.entries(seals).flatMap(([seal, sealed]) =>
    Object.keys(sealed).flatMap((path) => (files[path] === sealed[path] ? [] : [`${seal} ${path}`])),
  );
  return report([
    ['hostname', machine.name],
    ['kernel', '6.8.0'],
    ['machine', hostArchitecture()],
    ['machineId', machine.identity],
    ['os', 'ubuntu'],
    ['osLike', 'debian'],
    ['osVersion', '24.04'],
    ['cgroupFs', 'cgroup2fs'],
    ['capabilities', '000001ffffffffff'],
    ['address', `eth0 ${machine.address}/15`],
    ...Object.entries(stamps).map(([name, value]) => ['stamp', `${name} ${value}`] as const),
    ...present.map((path) => ['present', path] as const),
    ...drift.map((line) => ['drift', line] as const),
    active(machine.containerd),
    active(machine.kubelet),
  ]);
}

/** Follows assets/node/lease.sh, with the computer's clock for the machine's. */
function lease({ machine: { stamps, files }, text }: Script): string {
  const [action, id, run, copy, wanted, valid, holder] = [
    'ACTION',
    'CLUSTER',
    'RUN',
    'COPY',
    'GENERATION',
    'SECONDS_VALID',
    'HOLDER',
  ].map((name) => variable(text, name));
  const ended = '/run/slipway-lease-ended';
  const generation = Number(stamps['generation'] ?? 0);
  const [heldRun, heldCopy, , renewed = 0, period = 0, heldBy] = stamps['lease']?.split(' ') ?? [];
  const left = Number(renewed) + Number(period) - seconds();
  const before = report([
    ['cluster', stamps['cluster']],
    ['generation', generation],
    ['owner', stamps['owner']],
    left > 0 && ['lease', `${heldRun} ${heldCopy} ${left} ${heldBy}`],
  ]);
  if (action === 'look' || stamps['cluster'] !== id) return before;
  if (action === 'release') {
    files[ended] = run!;
    if (heldRun === run) delete stamps['lease'];
    return before;
  }
  const overtaken = action === 'own' && generation === Number(wanted) && stamps['owner'] !== holder;
  const refused = generation > Number(wanted) || overtaken || (left > 0 && heldCopy !== copy);
  if (files[ended] === run || (refused && action !== 'seize')) return before;
  stamps['lease'] = `${run} ${copy} boot ${seconds()} ${valid} ${holder}`;
  if (action === 'own' && generation !== Number(wanted)) Object.assign(stamps, { owner: holder, generation: wanted });
  return `${before}granted=yes\n`;
}

/** The cluster whose stamp the script asks for. */
const clusterIn = (text: string) => unquote(new RegExp(`stamps/cluster .*?\\)" = (${WORD}) \\]`).exec(text)![1]!);

export const programsOf = ({ programs }: SimMachine) =>
  report(Object.entries(programs).map(([path, digest]) => ['file', `${path} ${digest}`]));

export function imagesOf(machine: SimMachine): string {
  requireContainerd(machine);
  return report(Object.entries(machine.images).map(([reference, digest]) => ['image', `${reference} ${digest}`]));
}

function requireStamp({ name, stamps }: SimMachine, stamp: string): void {
  if (stamps[stamp] === undefined) throw new Fault(`${name} lacks the stamp "${stamp}", so this comes too early.`);
}

const whenPrepared = (script: Script) => (requireStamp(script.machine, 'prepared'), carryOut(script));

function foundEtcd({ world, machine, text }: Script): string {
  requireContainerd(machine);
  requireFile(machine, `${PKI}/etcd/peer.crt`);
  const words = wordsIn(/ run --detach (.*)/.exec(text)![1]!);
  const image = words[words.indexOf('slipway-etcd-founder') - 1]!;
  if (!machine.images[image]) throw new Fault(`${machine.name} has no image ${image}.`);
  const flag = (name: string) => words.find((word) => word.startsWith(`--${name}=`))?.slice(name.length + 3) ?? '';
  const failure = 'etcd' in machine.pods ? 'bind: address already in use' : startFounder(world, machine, flag);
  if (failure) return `exited\n${failure}\n`;
  return leaderOf(world, world.stores[machine.etcdData!.store]!) ? 'formed\n' : 'waiting\n';
}

/** By purpose. A handler returns what the script prints, or throws `Exit`. */
export const SCRIPTS: Record<string, (script: Script) => string | void> = {
  'describe itself': facts,
  "keep the cluster's lock": lease,

  'be claimed for the cluster'(script) {
    const { machine, text } = script;
    if ((machine.stamps['cluster'] ?? clusterIn(text)) !== clusterIn(text))
      throw new Exit('It belongs to another cluster.');
    carryOut(script);
    machine.name = machine.stamps['machine']!;
    return programsOf(machine);
  },

  'start containerd'(script) {
    const { machine } = script;
    requireStamp(machine, 'cluster');
    carryOut(script);
    if (machine.kubelet && machine.kubelet.unit !== machine.files[KUBELET_UNIT]) startKubelet(script);
    return imagesOf(machine);
  },

  'record its progress'(script) {
    requireContainerd(script.machine);
    for (const [, image] of script.text.matchAll(/images label (\S+) \S+=pinned/g))
      if (!script.machine.images[unquote(image!)])
        throw new Fault(`${script.machine.name} has no image ${image} to pin.`);
    return carryOut(script);
  },

  'write its control-plane configuration': whenPrepared,
  'write its etcd configuration': whenPrepared,
  "write its kubelet's configuration": whenPrepared,
  'start its kubelet': whenPrepared,
  'restart its kubelet': whenPrepared,
  'start containerd and its kubelet': whenPrepared,
  "store the cluster's configuration": whenPrepared,
  'install kube-proxy': whenPrepared,
  "print CoreDNS's manifest": whenPrepared,
  'start etcd': foundEtcd,

  "put etcd's manifest in place"(script) {
    const { machine } = script;
    machine.founder = false;
    if (machine.files[STAGED_ETCD_MANIFEST])
      carryOut(script, `mv ${STAGED_ETCD_MANIFEST} ${ETCD_MANIFEST}\n${script.text}`);
  },

  'report on its static pods'({ machine }) {
    const names = Object.keys(machine.pods).filter((name) => `${MANIFESTS}/${name}.yaml` in machine.files);
    const line = (name: string) =>
      `${name} running /var/log/pods/${sha256Of(machine.pods[name]!).slice(0, 8)}/${name}/0.log`;
    return report([
      ['now', seconds()],
      ['kubeletRestarts', 0],
      ...names.map((name) => ['container', line(name)] as const),
    ]);
  },

  'join the cluster'(script) {
    const { machine, text } = script;
    const at = text.lastIndexOf('if [ -s /etc/kubernetes/kubelet.conf ]');
    requireStamp(machine, 'prepared');
    try {
      carryOut(script, text.slice(0, at));
      if (machine.files[KUBELET_CONF]) return startKubelet(script);
      join(script);
      carryOut(script, text.slice(at));
    } finally {
      delete machine.files[DISCOVERY_FILE];
    }
  },

  'look for its certificate': ({ machine }) => (machine.files[SERVING_CERTIFICATE] ? 'issued\n' : ''),

  "keep a copy of the cluster's record"({ machine: { stamps, files }, text }) {
    const generation = Number(/-le (\d+) \]/.exec(text)![1]);
    if (stamps['cluster'] !== clusterIn(text) || Number(stamps['generation'] ?? 0) > generation) return;
    files[RECORD_COPY] = unquote(new RegExp(`^printf %s (${WORD}) >`, 'm').exec(text)![1]!);
  },

  'be reset'({ world, machine, text }) {
    const { identity, address, name, stamps } = machine;
    if (stamps['cluster'] !== variable(text, 'CLUSTER'))
      return `outcome=${stamps['cluster'] ? 'foreign' : 'unclaimed'}\n`;
    const files = Object.entries(machine.files).filter(([path]) => path.startsWith('/root/'));
    world.machines[address] = { ...blankMachine(identity, address, name), files: Object.fromEntries(files) };
    return 'outcome=reset\n';
  },
};

export interface Command {
  readonly command: readonly string[];
  readonly input: string;
  readonly purpose?: string | undefined;
}

/** The commands that are no scripts. Each is named by `labelOf`. */
export const COMMANDS: Record<string, (on: OnMachine, command: Command) => string | void> = {
  upload({ machine }, { command, input }) {
    const [target, digest] = command.slice(4);
    requireStamp(machine, 'cluster');
    if (sha256Of(input) !== digest) throw new Exit(`${target} did not arrive whole`);
    machine.programs[target!] = digest;
  },

  'import an image'({ machine }, { input }) {
    requireContainerd(machine);
    machine.images[input] = `sha256:${sha256Of(input)}`;
  },
};

export function labelOf({ command, purpose }: Command): string {
  if (purpose !== undefined) return purpose;
  if (command[2]?.includes('did not arrive whole')) return 'upload';
  if (command[2]?.includes('snapshot.slipway')) return 'store the snapshot';
  return command.includes('import') ? 'import an image' : command.join(' ').slice(0, 80);
}

export function answerCommand(on: OnMachine, command: Command): Output {
  const label = labelOf(command);
  if (!SCRIPTS[label] && !COMMANDS[label]) throw new Fault(`A simulated machine does not know how to ${label}.`);
  try {
    const stdout = SCRIPTS[label] ? SCRIPTS[label]({ ...on, text: command.input }) : COMMANDS[label]!(on, command);
    return { exitCode: 0, stdout: stdout ?? '', stderr: '' };
  } catch (error) {
    if (error instanceof Exit) return { exitCode: 1, stdout: '', stderr: error.message };
    throw error;
  } finally {
    syncPods(on.machine);
  }
}
