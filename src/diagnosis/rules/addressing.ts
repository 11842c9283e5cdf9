import { isAddress } from '../../util/cidr.ts';
import { few } from '../../util/words.ts';
import { about, type Fault, onMachine, type Part, quote } from './fault.ts';
import { bare, describeLinks, holds, isPodDevice, uplinksOf, within } from './links.ts';
import { internalAddress, type View } from './view.ts';
import { groupBy } from './words.ts';

/** Addresses outside the cluster's own ranges that it has to reach, each with what it is. */
function* realAddresses(view: View): Iterable<[address: string | undefined, what: string]> {
  for (const { name, address } of view.machines.values()) yield [address, name];
  for (const [name, node] of view.nodes) yield [internalAddress(node), name];
  yield [view.facts.endpoint?.host, 'the endpoint'];
  for (const { name, host } of view.inspected) {
    // Other kinds of interface may be a pod network's own.
    for (const link of uplinksOf(host).filter(({ kind = 'veth' }) => /^(veth|vlan|bond|macvlan)$/.test(kind))) {
      for (const address of link.addresses) yield [bare(address), `${link.name} of ${name}`];
    }
    for (const route of host.routes ?? [])
      if (route.startsWith('default via ')) yield [route.split(' ')[2], 'the gateway'];
    for (const server of host.resolver?.nameservers ?? [])
      if (!view.serviceAt.has(server)) yield [server, 'the name server'];
  }
}

export function* overlaps(view: View): Iterable<Fault> {
  const stored = view.configMap('kubeadm-config')?.ClusterConfiguration ?? '';
  const fromKubeadm = (key: string): string[] =>
    new RegExp(`${key}: *"?([^\\s"]+)`).exec(stored)?.[1]?.split(',') ?? [];
  const real = new Map(realAddresses(view));
  for (const [kind, known, key] of [
    ['pod', view.facts.podCidrs, 'podSubnet'],
    ['Service', view.facts.serviceCidrs, 'serviceSubnet'],
  ] as const) {
    for (const range of known ?? fromKubeadm(key)) {
      const covered = [...real].filter(([address]) => within(range, address));
      if (covered.length === 0) continue;
      const names = few(covered.map(([address, what]) => `${what} (${address})`));
      const [captured] = view.inspected.flatMap(({ name, host }) =>
        Object.values(host.routesTo ?? {})
          .filter((route) => isPodDevice(/ dev (\S+)/.exec(route)?.[1] ?? ''))
          .slice(0, 1)
          .map((route) => quote(`${name}: route`, route)),
      );
      const parts = (['route', 'traffic', 'uplink', 'downlink'] as const).flatMap((part) =>
        [...view.machines.keys(), ...view.nodes.keys()].map((name): Part => `${part}/${name}`),
      );
      yield about(view.cluster, 'CIDR_OVERLAP', {
        summary: `The ${kind} range ${range} covers real addresses: ${names}.`,
        evidence: [quote(`${kind} range`, `${range} holds ${names}`), captured],
        fix: 'Choose ranges that overlap no network in use, and create the cluster again.',
        breaks: parts,
        // Some pod networks share the nodes' subnet by design.
        suspect: !known,
        permanent: !!known && [...view.machines.values()].some(({ address }) => within(range, address)),
      });
    }
  }
}

export function* nodeAddresses(view: View): Iterable<Fault> {
  const fix =
    "Set both the kubelet's --node-ip and, on a control plane, the advertise address to one that its peers reach.";
  const breaks = (name: string): Part[] => [
    `route/${name}`,
    `downlink/${name}`,
    `traffic/${name}`,
    `agent/${name}`,
    `component/${name}/etcd`,
  ];
  for (const { name, host } of view.inspected) {
    const advertised = host.settings?.['kube-apiserver.flag.advertise-address'] ?? '';
    if (
      !isAddress(advertised) ||
      advertised === view.facts.endpoint?.host ||
      !host.links ||
      host.links.some((link) => holds(link, advertised))
    )
      continue;
    yield onMachine(name, 'NODE_ADDRESS_WRONG', {
      summary: `The API server on ${name} advertises ${advertised}, which is not its machine's, so pods that are sent there do not reach it.`,
      evidence: [quote(`${name}: kube-apiserver`, `--advertise-address=${advertised}`)],
      fix,
      breaks: ['service/default/kubernetes'],
    });
  }
  const sharing = groupBy(view.nodes.values(), internalAddress);
  for (const [name, node] of view.nodes) {
    const advertised = internalAddress(node);
    const { address, host } = view.machines.get(name) ?? {};
    if (!advertised || advertised === address) continue;
    const twin = sharing.get(advertised)?.find((other) => other !== node)?.metadata.name;
    if (!twin && !(address && isAddress(address))) continue;
    const peer = view.inspected.find((other) => other.name !== name);
    const onSubnet = (each: string | undefined): boolean =>
      uplinksOf(peer?.host).some(({ addresses }) => addresses.some((cidr) => within(cidr, each)));
    yield onMachine(name, 'NODE_ADDRESS_WRONG', {
      summary: twin
        ? (where) =>
            `The node address ${advertised} is advertised by more than one node: ${address ? `${where} and ${twin}` : where}.`
        : `${name} advertises ${advertised}, but its peers reach it at ${address}.`,
      evidence: [
        quote(`Node ${name}`, `InternalIP ${advertised}`),
        quote(`${name}: interfaces`, describeLinks(uplinksOf(host))),
      ],
      fix,
      breaks: breaks(name),
      suspect: !twin && !(onSubnet(address) && !onSubnet(advertised)),
      compare: true,
    });
  }
}

/** Two machines that claim one address, and machines that look for a peer at the wrong MAC. */
export function* conflicts(view: View): Iterable<Fault> {
  const owners = new Map(view.inspected.map((machine) => [machine.address, machine]));
  const endpoint = view.facts.floatingAddress ? undefined : view.facts.endpoint?.host;
  for (const { name, host, address: own } of view.inspected) {
    const links = uplinksOf(host);
    const evidence = [quote(`${name}: interfaces`, describeLinks(links))];
    for (const address of links.flatMap(({ addresses }) => addresses.map(bare)).filter((each) => each !== own)) {
      const owner = owners.get(address)?.name;
      if (owner) {
        yield onMachine(name, 'ADDRESS_CONFLICT', {
          summary: `${name} holds ${address}, which is the address of ${owner}.`,
          evidence,
          fix: `Remove that address from ${name}.`,
          breaks: [`route/${name}`, `route/${owner}`, `traffic/${owner}`, `uplink/${owner}`, `downlink/${owner}`],
        });
      } else if (address === endpoint) {
        yield about({ kind: 'Endpoint', name: address }, 'FLOATING_ADDRESS_IN_USE', {
          summary: `The endpoint's address ${address} is held by ${name}, so connections to it end there and not at the load balancer.`,
          evidence,
          fix: `Remove that address from ${name}, and keep it out of the DHCP range.`,
          breaks: ['endpoint', `route/${name}`],
          // The user's load balancer may run on a node.
          suspect: view.facts.provider !== 'local',
        });
      }
    }
    for (const line of host.neighbours ?? []) {
      const [, address, mac] = /^(\S+) .* lladdr (\S+)/.exec(line) ?? [];
      const peer = address ? owners.get(address) : undefined;
      if (!peer?.host.links || peer.host.links.some((link) => link.mac === mac)) continue;
      yield onMachine(peer.name, 'ADDRESS_CONFLICT', {
        summary: `${name} finds the address of ${peer.name}, ${address}, at the MAC ${mac}, which is not that machine's.`,
        group: '',
        confidence: 'medium',
        evidence: [quote(`${name}: neighbours`, line)],
        fix: 'Take the address from the machine with that MAC, or delete the entry if it is a permanent one.',
        breaks: [`route/${name}`, `route/${peer.name}`],
        needs: [`route/${peer.name}`],
        // Cloud networks answer for their machines with a MAC of their own.
        suspect: true,
      });
    }
  }
}

export function* floatingAddress(view: View): Iterable<Fault> {
  const address = view.facts.floatingAddress;
  const planes = [...view.machines.values()].filter(({ role }) => role === 'control-plane');
  if (!address || !planes.every(({ host }) => host?.links)) return;
  const subject = { kind: 'Endpoint', name: address };
  const ours = new Set(planes.flatMap(({ host }) => host?.links?.map(({ mac }) => mac) ?? []));
  const holders = view.inspected.filter(({ host }) => uplinksOf(host).some((link) => holds(link, address)));
  const [foreign] = view.inspected.flatMap(({ name, host }) =>
    (host.neighbours ?? []).flatMap((line) => {
      const mac = / lladdr (\S+)/.exec(line)?.[1];
      return line.startsWith(`${address} `) && mac && !ours.has(mac) ? [{ name, line, mac }] : [];
    }),
  );
  if (foreign) {
    yield about(subject, 'FLOATING_ADDRESS_IN_USE', {
      summary: `The floating address ${address} is held by a machine that is no control plane (MAC ${foreign.mac}).`,
      evidence: [quote(`${foreign.name}: neighbours`, foreign.line)],
      fix: 'Take the address from that machine, or use a free one outside the DHCP range.',
      breaks: ['endpoint'],
      // A stale entry may be that of a control plane which was replaced.
      suspect: /STALE/.test(foreign.line),
    });
  } else if (holders.length > 1) {
    const names = holders.map(({ name }) => name);
    yield about(subject, 'FLOATING_ADDRESS_IN_USE', {
      summary: `The floating address ${address} is held by ${few(names)} at once.`,
      evidence: holders.map(({ name, host }) => quote(`${name}: interfaces`, describeLinks(uplinksOf(host)))),
      fix: 'Let VRRP (IP protocol 112) pass between the control planes, and remove the address wherever it was added by hand.',
      breaks: ['endpoint'],
      needs: names.map((name) => `filter/${name}` as const),
      effect: 'several machines hold the floating address',
      suspect: view.changing,
    });
  }
}
