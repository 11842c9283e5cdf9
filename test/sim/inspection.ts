// What the early checks and the diagnosis ask of a machine. Importing this adds it.
import { readFileSync } from 'node:fs';
import { MANIFESTS } from '../../src/kubeadm/configure.ts';
import { certificatesIn } from '../../src/kubeadm/pki.ts';
import { ETCD } from './etcd.ts';
import { machineAt, storeFor } from './kubernetes.ts';
import { KUBELET_CONF } from './machine.ts';
import { all } from './objects.ts';
import { SCRIPTS } from './scripts.ts';
import { report, type Script, wordsIn } from './shell.ts';
import { Fault, type SimMachine } from './world.ts';

const LISTENERS = '/run/slipway-check';
const CNI = '/etc/cni/net.d/10-slipway.conflist';
const SYSTEM = readFileSync(new URL('../fixtures/hosts/ubuntu-24.04.txt', import.meta.url), 'utf8')
  .split('\n')
  .filter((line) =>
    /^(resolver\w*|systemd|program|cpus|memoryKib|controller|disk|forwarding|module|inotify|fsync)=/.test(line),
  )
  .join('\n');

const clock = () => ['clock', Date.now() / 1000] as const;

const portsOf = ({ kubelet, pods }: SimMachine) => [
  ...(kubelet ? ['10250'] : []),
  ...('kube-apiserver' in pods ? ['6443'] : []),
  ...('etcd' in pods ? ['2379', '2380'] : []),
];

const survey = ({ machine }: Script) =>
  report([
    clock(),
    ['productUuid', machine.identity],
    ['instance', `${machine.identity} net:[1]`],
    ['link', 'eth0 1500'],
    ['route', '198.18.0.0/15 dev eth0'],
    ...portsOf(machine).map((port) => ['port', `tcp ${port}`] as const),
    clock(),
  ]) + SYSTEM;

/** The functions of assets/checks/listeners.sh. A knock or a packet arrives only where something listens. */
function probe({ world, machine, text }: Script): string {
  const listeners = (address: string) => world.machines[address]?.files[LISTENERS]?.split('\n') ?? [];
  const calls = text.matchAll(/^(listen|knock|send|collect|stop_listeners|show_rules)(?: ([^\n&(]*))?(?:&.*)?$/gm);
  return report(
    [...calls].flatMap(([, name, rest = '']): (readonly [string, string])[] => {
      const [first = '', second = '', ...more] = wordsIn(rest);
      if (name === 'listen') {
        if (portsOf(machine).some((port) => more.includes(port)))
          throw new Fault(`${machine.name} serves on a port to probe.`);
        machine.files[LISTENERS] = more.join('\n');
        return more.map((port) => ['listening', port]);
      }
      if (name === 'knock') {
        const target = machineAt(world, first);
        const open = target && [...portsOf(target), ...listeners(first)].includes(second);
        return [['tcp', `${first} ${second} ${open ? 'open' : 'refused'}`]];
      }
      if (name === 'send') {
        const [label, , ...sizes] = more;
        if (listeners(first)[0] === second)
          world.machines[first]!.files[LISTENERS] += sizes.map((size) => `\n${label} ${size}`).join('');
        return [['sent', label!]];
      }
      if (name === 'stop_listeners') delete machine.files[LISTENERS];
      const held = name === 'collect' ? listeners(machine.address) : [];
      return held.length > 0
        ? [['alive', 'yes'], ...held.filter((line) => line.includes(' ')).map((line) => ['received', line] as const)]
        : [];
    }),
  );
}

/** It says less than assets/diagnosis/machine.sh, and has as much text: 90 kB from a worker, 220 kB from a server. */
function state({ world, machine }: Script): string {
  const { name, identity, files, pods, kubelet, containerd } = machine;
  const unit = (id: string, runs: unknown) =>
    [
      `Id=${id}.service`,
      `ActiveState=${runs ? 'active' : 'inactive'}`,
      `SubState=${runs ? 'running' : 'dead'}`,
      '',
    ].map((line) => ['unit', line] as const);
  const time = new Date().toISOString();
  const chatter = (key: string, count: number, stream = '') =>
    Array.from(
      { length: count },
      (_, index) => [key, `${time}${stream} I0101 main.go:${index}] "Synced" object="${identity.repeat(4)}"`] as const,
    );
  const logs = Object.keys(pods).map((pod) => `/var/log/pods/kube-system_${pod}-${name}_${identity}/${pod}/0.log`);
  const store = files[KUBELET_CONF] && storeFor(world, files[KUBELET_CONF]);
  const routes = store
    ? all(store, 'nodes').map(({ spec, status }) => `${spec.podCIDR} via ${status.addresses[0].address} dev eth0`)
    : [];
  const manifests = Object.keys(files).filter((path) => path.startsWith(MANIFESTS));
  const certificates = Object.keys(files).filter((path) => path.endsWith('.crt'));
  return report([
    clock(),
    ['hostname', name],
    ['machineId', identity],
    ['productUuid', identity],
    ['cni', CNI],
    [`cni:${CNI}`, '{"plugins": [{"type": "ptp"}]}'],
    ['cniPlugin', 'ptp'],
    ...routes.map((route) => ['route', route] as const),
    ...unit('kubelet', kubelet),
    ...unit('containerd', containerd),
    ...['kubelet', 'containerd'].flatMap((id) => [['journal', id] as const, ...chatter(`journal:${id}`, 225)]),
    ...manifests.flatMap((path) => [['manifest', path] as const, [`manifest:${path}`, files[path]] as const]),
    ...logs.flatMap((path) => [['log', path] as const, ...chatter(`log:${path}`, 110, ' stderr F')]),
    ...certificates.map(
      (path) => ['certificate', `${path} ${certificatesIn(files[path]!)[0]!.replace(/-.*-|\n/g, '')}`] as const,
    ),
    clock(),
  ]);
}

// Three scripts share this purpose.
const facts = SCRIPTS['describe itself']!;
SCRIPTS['describe itself'] = (script) =>
  (/^FRESH=/m.test(script.text) ? survey : /^PEERS=/m.test(script.text) ? state : facts)(script);
SCRIPTS['run a probe'] = probe;
ETCD['/metrics'] = () => 'etcd_server_has_leader 1\n';
