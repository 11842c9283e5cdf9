// What runs on one machine: its services, and the static pods that its kubelet starts.
import { ENCRYPTION_CONFIG } from '../../src/kubeadm/api-server.ts';
import { MANIFESTS } from '../../src/kubeadm/configure.ts';
import { KUBELET_CONFIG } from '../../src/node/kubelet.ts';
import { versionOfProgram } from './release.ts';
import { Fault, type SimMachine, type World } from './world.ts';

export const KUBELET_CONF = '/etc/kubernetes/kubelet.conf';
export const KUBELET_UNIT = '/etc/systemd/system/kubelet.service.d/20-slipway.conf';
const READ_AT_START = [ENCRYPTION_CONFIG, '/etc/kubernetes/controller-manager.conf'];

export interface OnMachine {
  readonly world: World;
  readonly machine: SimMachine;
}

/** A command's failure, as the real one would fail. Slipway gets an exit code. */
export class Exit extends Error {}

/** A static pod's manifest, cut down to what matters here. */
export interface Manifest {
  readonly image: string;
  /** Differs whenever kubeadm's settings for it do. */
  readonly settings: string;
  /** For an API server: the addresses of etcd. */
  readonly etcd?: readonly string[];
}

export function requireProgram(machine: SimMachine, name: string): string {
  const digest = machine.programs[`/usr/local/bin/${name}`];
  if (!digest) throw new Fault(`${machine.name} has no ${name}.`);
  return digest;
}

export function requireFile(machine: SimMachine, path: string): string {
  const content = machine.files[path];
  if (content === undefined) throw new Fault(`${machine.name} has no ${path}.`);
  return content;
}

export function requireContainerd(machine: SimMachine): void {
  if (!machine.containerd) throw new Exit('ctr: cannot access socket /run/containerd/containerd.sock');
}

export function startContainerd(machine: SimMachine): void {
  requireProgram(machine, 'containerd');
  machine.containerd = true;
}

/** Its unit has a condition, so without a configuration nothing starts and nothing fails. */
export function startKubelet({ world, machine }: OnMachine): void {
  const version = versionOfProgram(requireProgram(machine, 'kubelet'))!;
  const unit = requireFile(machine, KUBELET_UNIT);
  if (machine.files[KUBELET_CONFIG] === undefined) return;
  machine.kubelet = { version, unit };
  if (machine.files[KUBELET_CONF] && !world.unheard.includes(machine.address)) world.unheard.push(machine.address);
}

/** What a kubelet does with the folder of manifests. It is called after anything has run on the machine. */
export function syncPods(machine: SimMachine): void {
  if (!machine.kubelet || !machine.containerd) return;
  const server = machine.pods['kube-apiserver'];
  machine.pods = {};
  for (const [path, manifest] of Object.entries(machine.files)) {
    if (!path.startsWith(`${MANIFESTS}/`)) continue;
    const name = path.slice(MANIFESTS.length + 1, -'.yaml'.length);
    // Its manifest says that the cluster exists, so etcd does not start on an empty folder.
    if (name === 'etcd' && (!machine.etcdData || machine.founder)) continue;
    if (!manifest.startsWith('{') || machine.images[(JSON.parse(manifest) as Manifest).image])
      machine.pods[name] = manifest;
  }
  if (machine.pods['kube-apiserver'] !== server)
    machine.readByApiServer = Object.fromEntries(READ_AT_START.map((path) => [path, machine.files[path] ?? '']));
}

export function powerOff(machine: SimMachine): void {
  for (const path of Object.keys(machine.files)) if (path.startsWith('/run/')) delete machine.files[path];
  Object.assign(machine, { state: 'stopped', containerd: false, kubelet: undefined, founder: false, pods: {} });
}

export function powerOn({ world, machine }: OnMachine): void {
  if (machine.state === 'running') return;
  machine.state = 'running';
  // The units are enabled in the script that writes them.
  if (machine.files[KUBELET_UNIT] === undefined) return;
  startContainerd(machine);
  startKubelet({ world, machine });
  syncPods(machine);
}
