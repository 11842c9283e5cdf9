// Snapshots of etcd, the timer for backups, and what `restore` and `adopt` ask of a machine. Importing this adds them.
import { createHash } from 'node:crypto';
import { TIMER_FOLDER } from '../../src/backup/timer-state.ts';
import { ENCRYPTION_CONFIG } from '../../src/kubeadm/api-server.ts';
import { PKI } from '../../src/kubeadm/config.ts';
import { MANIFESTS } from '../../src/kubeadm/configure.ts';
import { KUBELET_CONFIG } from '../../src/node/kubelet.ts';
import { RECORD_COPY } from '../../src/operations/record-copy.ts';
import { ETCD } from './etcd.ts';
import { Exit, KUBELET_CONF, requireContainerd, requireProgram } from './machine.ts';
import { versionOfProgram } from './release.ts';
import { COMMANDS, SCRIPTS } from './scripts.ts';
import { carryOut, removeFiles, report, type Script, unquote, variable, WORD, wordsIn } from './shell.ts';
import { Fault } from './world.ts';

const UPLOADED = '/var/lib/etcd/snapshot.slipway';

/** The objects, on one line, and then the digest that etcd ends a snapshot with. */
ETCD['maintenance/snapshot'] = ({ store }) => {
  const data = Buffer.from(`${JSON.stringify(store.objects)}\n`);
  const blob = Buffer.concat([data, createHash('sha256').update(data).digest()]).toString('base64');
  return `${JSON.stringify({ result: { blob } })}\n`;
};

COMMANDS['store the snapshot'] = ({ machine }, { input }) => void (machine.files[UPLOADED] = input.split('\n')[0]!);

/** Members that are given one token make one cluster. */
function restoreMember({ world, machine, text }: Script): void {
  requireContainerd(machine);
  if ('etcd' in machine.pods) throw new Fault(`The data of ${machine.name} is replaced under a running etcd.`);
  if (!machine.images[variable(text, 'IMAGE')]) throw new Fault(`${machine.name} has no image of etcd.`);
  const snapshot = machine.files[UPLOADED];
  if (!snapshot) throw new Exit('snapshot.slipway: no such file');
  delete machine.files[UPLOADED];
  const words = wordsIn(/^set -- (.*)/m.exec(text)![1]!);
  const flag = (name: string) => words.find((word) => word.startsWith(`--${name}=`))!.slice(name.length + 3);
  const token = flag('initial-cluster-token');
  let store = Object.values(world.stores).find((each) => each.token === token);
  if (!store) {
    const members = flag('initial-cluster')
      .split(',')
      .map((entry) => entry.split('='))
      .map(([name, peerUrl]) => ({ id: `${++world.serial}`, name: name!, peerUrl: peerUrl!, isLearner: false }));
    store = { id: `${++world.serial}`, token, members, revision: world.serial * 1e6, objects: JSON.parse(snapshot) };
    world.stores[store.id] = store;
  }
  machine.etcdData = { store: store.id, member: store.members.find(({ name }) => name === flag('name'))!.id };
}

/** Follows assets/kubeadm/fence.sh. What that puts aside is dropped. */
function fence(script: Script): void {
  const { machine, text } = script;
  const owner = new RegExp(`stamps/cluster .*?\\)" = (${WORD}) \\] \\|\\| exit 0`).exec(text)?.[1];
  if (owner !== undefined && machine.stamps['cluster'] !== unquote(owner)) return;
  Object.assign(machine, { kubelet: undefined, founder: false, pods: {} });
  for (const path of Object.keys(machine.files))
    if (path.startsWith(MANIFESTS) || path === KUBELET_CONFIG || path === KUBELET_CONF) delete machine.files[path];
  for (const stamp of ['configured', 'generation']) delete machine.stamps[stamp];
  carryOut(script, text.slice(text.lastIndexOf('\nfence ')));
}

function readyKubelet({ machine, text }: Script): string {
  const joined = KUBELET_CONF in machine.files;
  if (!joined || /^if true \|\|/m.test(text)) machine.kubelet = undefined;
  return report([['version', versionOfProgram(requireProgram(machine, 'kubelet'))], joined && ['joined', 'yes']]);
}

/** By the names that assets/adopt/read.sh gives them. */
const SHOWN: Record<string, string> = Object.fromEntries([
  ...['kube-apiserver', 'etcd'].map((name) => [name, `${MANIFESTS}/${name}.yaml`]),
  ...['ca', 'etcd/ca', 'front-proxy-ca']
    .flatMap((name) => [`${name}.crt`, `${name}.key`])
    .concat('sa.key', 'sa.pub')
    .map((name) => [name, `${PKI}/${name}`]),
  ['encryption', ENCRYPTION_CONFIG],
  ['record', RECORD_COPY],
]);

Object.assign(SCRIPTS, {
  'restore the snapshot': restoreMember,
  'stop its API server and etcd': fence,
  'ready its kubelet': readyKubelet,
  'look for its programs': () => undefined,
  'write to /var/backups/': carryOut,
  'remove the timer for backups'(script) {
    removeFiles(script, [`${TIMER_FOLDER}/*`, '/etc/systemd/system/slipway-backup.*']);
    delete script.machine.stamps['backups'];
  },
  'tell its free space': () => `${2 ** 24}\n`,

  'show its settings': ({ machine: { files } }) =>
    report(Object.entries(SHOWN).map(([name, path]) => path in files && ['file', `${name} ${btoa(files[path]!)}`])),

  'list its addresses': ({ machine: { identity, address } }) =>
    `id=${identity}\naddress=2: eth0    inet ${address}/15 scope global eth0\n`,
} satisfies typeof SCRIPTS);
