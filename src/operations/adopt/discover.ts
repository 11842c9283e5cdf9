import { type Found, type FoundMachine, Remarks } from '../../adopt/found.ts';
import { authorityIn } from '../../adopt/keys.ts';
import { kubeletNameOf } from '../../adopt/kubelet.ts';
import { manifestOf } from '../../adopt/manifest.ts';
import { serviceRangesOf } from '../../adopt/network.ts';
import type { Task } from '../../engine/step.ts';
import { type Node, nodeAddressOf } from '../../kube/objects.ts';
import { judgeMembers } from '../../kube/proof/control-plane.ts';
import { refuseOnErrors } from '../../model/error.ts';
import { type Finding, machineSubject } from '../../model/finding.ts';
import type { Role } from '../../model/results.ts';
import { addressChooser } from '../../providers/ssh/addresses.ts';
import { httpsUrl } from '../../util/address.ts';
import { familyOf } from '../../util/cidr.ts';
import { plural } from '../../util/words.ts';
import { type Explorer, isVisit, type Visit } from './explorer.ts';
import { type ApiView, askEtcd } from './inquiry.ts';

const LOOPBACK = ['127.0.0.1', '::1', 'localhost'];

export interface Search {
  readonly explorer: Explorer;
  readonly plane: Visit;
  /** The hosts that the user named, the control plane among them. */
  readonly given: readonly Visit[];
  readonly api: ApiView;
  readonly leaveOut: readonly string[];
  /** A file lists the hosts, so no others are looked for. */
  readonly listed: boolean;
}

interface Sighting {
  readonly visit: Visit;
  readonly role: Role;
  readonly node?: Node;
}

const holds = ({ survey }: Visit, address: string | undefined): boolean =>
  survey.addresses.some((each) => each.address === address);

/** A cloud may name a Node otherwise than its kubelet's flags would. */
const isHostOf = (visit: Visit, node: Node): boolean =>
  kubeletNameOf(visit.reading) === node.metadata.name ||
  (visit.reading.facts.machineId === node.status?.nodeInfo?.machineID && holds(visit, nodeAddressOf(node)));

const isControlPlane = ({ metadata }: Node): boolean =>
  metadata.labels?.['node-role.kubernetes.io/control-plane'] !== undefined;

const hostIn = (url: string): string => (URL.canParse(url) ? new URL(url).hostname.replace(/^\[|\]$/g, '') : '');

/** Finds the machines of a cluster from one control plane. */
class Discovery {
  readonly remarks = new Remarks();
  readonly #search: Search;
  readonly #task: Task;

  constructor(search: Search, task: Task) {
    [this.#search, this.#task] = [search, task];
  }

  async nodes(): Promise<Sighting[]> {
    const { api, given, leaveOut, listed, explorer } = this.#search;
    for (const name of leaveOut.filter((each) => !api.nodes.some(({ metadata }) => metadata.name === each)))
      this.#refuse(name, `--leave-out names ${name}, and the cluster has no such Node.`, 'See `kubectl get nodes`.');
    const wanted = api.nodes.filter((node) => {
      const { name } = node.metadata;
      const isGiven = given.some((visit) => isHostOf(visit, node));
      const isLinux = (node.status?.nodeInfo?.operatingSystem ?? 'linux') === 'linux';
      if (isLinux && !leaveOut.includes(name) && (isGiven || !listed)) return true;
      if (isControlPlane(node) || isGiven)
        this.#refuse(
          name,
          `${name} cannot be left out: it is a control plane, or is named as a host.`,
          'List every control plane, and leave out only workers that are not listed.',
        );
      else {
        const fix = 'Upgrade it yourself. Slipway refuses an upgrade that would leave its kubelet too far behind.';
        this.remarks.warn(
          machineSubject(name),
          `The Node ${name} stays in the cluster, and Slipway will not manage it.`,
          fix,
        );
      }
      return false;
    });
    const unseen = wanted.filter((node) => !given.some((visit) => isHostOf(visit, node)));
    this.#task.progress(`reading ${plural(wanted.length, 'node')}`);
    const entries = unseen.map((node) => ({
      address: nodeAddressOf(node) ?? node.metadata.name,
      name: node.metadata.name,
    }));
    const results = await explorer.visit(entries, this.#task.signal);
    return wanted.flatMap((node): Sighting[] => {
      const { name } = node.metadata;
      const visit = given.find((each) => isHostOf(each, node)) ?? (results[unseen.indexOf(node)] as Visit | Finding);
      const otherwise = `Give its address with another --host, or reach it with --jump${isControlPlane(node) ? '' : `, or add --leave-out ${name}`}.`;
      if (!isVisit(visit)) this.remarks.findings.push({ ...visit, fix: `${visit.fix} Or: ${otherwise}` });
      else if (!isHostOf(visit, node) || !this.#trusts(visit, 'ca.crt'))
        this.#refuse(name, `The host at ${visit.entry.address} is not the Node ${name} of this cluster.`, otherwise);
      else
        return [
          {
            visit,
            node,
            role: isControlPlane(node) || visit.reading.files.has('kube-apiserver') ? 'control-plane' : 'worker',
          },
        ];
      return [];
    });
  }

  /** Those that run only etcd. The API server names them. */
  async etcdMachines(nodes: readonly Sighting[]): Promise<Sighting[]> {
    const { plane, given, explorer } = this.#search;
    if (plane.reading.files.has('etcd')) return [];
    const servers = manifestOf(plane.reading, 'kube-apiserver')?.flags['etcd-servers']?.split(',') ?? [];
    const known = [...given, ...nodes.map(({ visit }) => visit)];
    const found = servers.map(hostIn).map(async (address): Promise<Sighting[]> => {
      const isThere = (visit: Visit): boolean => holds(visit, address) || visit.entry.address === address;
      const seen = LOOPBACK.includes(address) ? plane : known.find(isThere);
      const [visit] = seen ? [seen] : await explorer.visit([{ address }], this.#task.signal);
      const isNode = nodes.some((each) => each.visit === visit);
      if (visit && isVisit(visit) && !isNode && visit.reading.files.has('etcd') && this.#trusts(visit, 'etcd/ca.crt'))
        return [{ visit, role: 'etcd' }];
      if (visit && !isVisit(visit))
        this.remarks.findings.push({ ...visit, message: `The etcd at ${address} cannot be read: ${visit.message}` });
      else {
        const fix = 'Slipway manages etcd too, and only as kubeadm sets it up. It cannot adopt this cluster.';
        this.#refuse(address, `The etcd at ${address} is not a static pod of kubeadm's on a machine of its own.`, fix);
      }
      return [];
    });
    return (await Promise.all(found)).flat();
  }

  machines(sightings: readonly Sighting[]): FoundMachine[] {
    const { plane, given } = this.#search;
    for (const { entry } of given.filter((visit) => !sightings.some((each) => each.visit === visit))) {
      const fix = 'Name only its machines, each once. Add others after the adoption.';
      this.#refuse(entry.address, `The host at ${entry.address} is no further machine of this cluster.`, fix);
    }
    const families = serviceRangesOf(plane.reading).map(familyOf);
    const choose = addressChooser(
      sightings.map(({ visit }) => visit.survey),
      { families },
    );
    const identities = new Set<string>();
    return sightings.map(({ visit: { entry, reading, survey }, role, node }) => {
      const name = node?.metadata.name ?? kubeletNameOf(reading);
      const announced = [
        manifestOf(reading, 'kube-apiserver')?.flags['advertise-address'] ?? '',
        hostIn(manifestOf(reading, 'etcd')?.flags['initial-advertise-peer-urls'] ?? ''),
        ...(node?.status?.addresses ?? []).flatMap(({ type, address }) => (type === 'InternalIP' ? [address] : [])),
      ];
      const { addresses, absent } = choose(survey, announced);
      if (absent.length > 0 || addresses.includes(undefined)) {
        const lacking = absent.join(' and ') || "an address of each of the cluster's families";
        this.#refuse(
          name,
          `${name} does not have ${lacking} on any interface.`,
          'Slipway needs nodes to go by addresses of their own.',
        );
      }
      const { identity } = survey;
      if (!identity || identities.has(identity))
        this.#refuse(
          name,
          `${name} has no identity of its own, by which to tell it from other machines.`,
          'Give it a new /etc/machine-id.',
        );
      identities.add(identity);
      return { name, role, entry, identity, addresses: addresses.filter((each) => each !== undefined), reading, node };
    });
  }

  #trusts({ reading }: Visit, file: string): boolean {
    return reading.files.get(file)?.trim() === this.#search.plane.reading.files.get(file)?.trim();
  }

  #refuse(name: string, message: string, fix: string): void {
    this.remarks.refuse(machineSubject(name), message, fix);
  }
}

/** The whole cluster, and what is to be said of it. Throws with all the findings if a part of it cannot be read. */
export async function discover(search: Search, task: Task): Promise<{ found: Found; findings: Finding[] }> {
  const discovery = new Discovery(search, task);
  const { remarks } = discovery;
  const nodes = await discovery.nodes();
  const all = [...nodes, ...(await discovery.etcdMachines(nodes))];
  const sightings = all.toSorted((a, b) => Number(b.visit === search.plane) - Number(a.visit === search.plane));
  const machines = discovery.machines(sightings);
  refuseOnErrors(remarks.findings);

  const role = machines.some((machine) => machine.role === 'etcd') ? 'etcd' : 'control-plane';
  const at = machines.findIndex((machine) => machine.role === role);
  const authority = authorityIn(
    machines.map(({ reading }) => reading),
    'etcd/ca',
  );
  const etcd = await askEtcd(
    sightings[at]?.visit ?? search.plane,
    machines[at]?.addresses[0] ?? '',
    authority,
    task.signal,
  );
  const expected = machines
    .filter((machine) => machine.role === role)
    .map(({ name, addresses: [address = ''] }) => ({ machine: name, peerUrl: httpsUrl(address, 2380) }));
  const { status, detail } = judgeMembers(expected, etcd.members);
  if (status !== 'passed')
    remarks.refuse(
      { kind: 'Etcd', name: 'etcd' },
      `etcd's members are not its machines: ${detail}.`,
      'Mend the membership with etcdctl.',
    );
  return { found: { ...search.api, machines, etcdVersion: etcd.version }, findings: remarks.findings };
}
