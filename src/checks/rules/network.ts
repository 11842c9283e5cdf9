import { floatingAddress } from '../../node/system/needs.ts';
import { canonicalAddress, contains, familyOf, isAddress, overlaps } from '../../util/cidr.ts';
import { isExempt, isLoopback } from '../no-proxy.ts';
import {
  error,
  errorUnlessScripted,
  nodeLink,
  ownAddresses,
  primaryAddress,
  type Rule,
  subnetWith,
  type Surveyed,
  unchecked,
  warning,
} from '../site.ts';

export const vxlanOverhead = (address: string): number => (familyOf(address) === 'ipv4' ? 50 : 70);

export const ranges: Rule = function* (machine, { spec }) {
  const { name, facts, survey } = machine;
  const real: (readonly [what: string, where: string])[] = [
    ...facts.addresses.map((own) => [`the network of ${own.interface}`, own.cidr] as const),
    ...survey.routes.flatMap(({ gateway }) => (gateway ? [['the gateway', gateway] as const] : [])),
    ...survey.resolvers.flatMap(({ address }) => (isAddress(address) ? [['the resolver', address] as const] : [])),
    ...(survey.endpointAddresses ?? []).map((address) => ['the endpoint', address] as const),
  ];
  for (const field of ['pods', 'services'] as const) {
    for (const range of spec.network[field]) {
      const fix = `Set network.${field} to a range that your network does not use.`;
      const [what, where] = real.find(([, other]) => overlaps(range, other)) ?? [];
      const route = survey.routes.find(({ destination }) => destination && overlaps(range, destination));
      if (what)
        yield error(machine, 'CIDR_OVERLAP', `network.${field} (${range}) overlaps ${what} on ${name}, ${where}.`, fix);
      else if (route?.destination) {
        // A wide route such as 10.0.0.0/8 does not show that anything lives in the range.
        const report = contains(range, route.destination) ? error : warning;
        const message = `network.${field} (${range}) overlaps the route of ${name} to ${route.destination}, and would hide what lives there.`;
        yield report(machine, 'CIDR_OVERLAP', message, fix, route.text);
      }
    }
  }
};

const narrowest = new WeakMap<readonly Surveyed[], { name: string; mtu: number }[]>();

/** The nodes by their MTU, least first. Every machine is compared with them, so they are read only once. */
function narrowestOf(machines: readonly Surveyed[]): { name: string; mtu: number }[] {
  const sorted =
    narrowest.get(machines) ??
    machines
      .filter(({ role }) => role !== 'etcd')
      .map((machine) => ({ name: machine.name, mtu: nodeLink(machine)?.mtu ?? Number.MAX_SAFE_INTEGER }))
      .toSorted((a, b) => a.mtu - b.mtu);
  narrowest.set(machines, sorted);
  return sorted;
}

export const podNetwork: Rule = function* (machine, { spec, machines, tunnelPort }) {
  const { name, role } = machine;
  const { plugin, mode, mtu } = spec.network;
  if (role === 'etcd' || plugin !== 'builtin') return;
  const nodes = machines.filter((other) => other !== machine && other.role !== 'etcd');
  const far =
    mode === 'direct' && nodes.find((other) => other.addresses.some((address) => !subnetWith(machine, address)));
  if (far) {
    const message = `network.mode is direct, but ${name} is not on the subnet of ${far.name} (${far.addresses.join(', ')}), so it cannot route to its pods.`;
    yield error(
      machine,
      'DIRECT_ROUTING_IMPOSSIBLE',
      message,
      'Set network.mode to vxlan.',
      ...machine.facts.addresses.map(({ cidr }) => cidr),
    );
  }
  const link = nodeLink(machine);
  if (!link) return;
  const most = link.mtu - (tunnelPort ? vxlanOverhead(primaryAddress(machine)) : 0);
  const smaller = mtu === undefined && narrowestOf(machines).find((other) => other.mtu < link.mtu);
  if (mtu !== undefined && mtu > most) {
    const message = `network.mtu is ${mtu}, but ${link.name} on ${name} has the MTU ${link.mtu} and carries pods' packets only up to ${most}.`;
    yield error(machine, 'MTU_MISMATCH', message, `Set network.mtu to ${most} or less.`);
  } else if (smaller) {
    const message = `${link.name} on ${name} has the MTU ${link.mtu}, and ${smaller.name} only ${smaller.mtu}.`;
    yield warning(machine, 'MTU_MISMATCH', message, 'Give all nodes one MTU, or set network.mtu to suit the smallest.');
  }
};

export const endpoint: Rule = function* (machine, { spec }) {
  const { name, role, facts, survey } = machine;
  if (!spec.endpoint) return;
  const floating = floatingAddress(spec);
  const { host, interface: wanted } = spec.endpoint;
  if (!floating) {
    if (role === 'etcd' || isAddress(host)) return;
    if (!survey.endpointAddresses) yield unchecked(machine, `The name ${host}`, 'getent is missing');
    else if (survey.endpointAddresses.length === 0) {
      const message = `${name} cannot resolve the endpoint's name, ${host}.`;
      const fix = 'Add the name to DNS, or correct endpoint.host.';
      const scripted = machine.group.files.some(({ path }) => path === '/etc/hosts');
      yield (scripted ? warning : errorUnlessScripted(machine))(machine, 'ENDPOINT_UNRESOLVED', message, fix);
    }
    return;
  }
  if (!machine.claimed && ownAddresses(machine).includes(canonicalAddress(floating))) {
    const fix = 'Choose a free address, or set endpoint.type to external if it is to stay where it is.';
    yield error(
      machine,
      'FLOATING_ADDRESS_IN_USE',
      `The floating address ${floating} is already an address of ${name}.`,
      fix,
    );
  }
  if (role !== 'control-plane') return;
  const seen = facts.addresses.map((own) => `${own.interface} ${own.cidr}`);
  if (wanted && !survey.links.some((link) => link.name === wanted)) {
    const message = `${name} has no interface ${wanted}, only ${survey.links.map((link) => link.name).join(', ')}.`;
    yield error(machine, 'INTERFACE_MISSING', message, 'Correct endpoint.interface, or leave it out.');
  } else if (
    !facts.addresses.some((own) => contains(own.cidr, floating) && own.interface === (wanted ?? own.interface))
  ) {
    const message = `The floating address ${floating} is on no subnet of ${wanted ? `${wanted} on ` : ''}${name}, which could not announce it.`;
    const fix =
      'Choose a free address on a subnet that all control planes share, or use a load balancer (endpoint.type: external).';
    // Naming the interface is how an address from a second subnet on the same wire is asked for.
    yield (wanted ? warning : error)(machine, 'FLOATING_ADDRESS_OFF_SUBNET', message, fix, ...seen);
  }
};

export const resolvers: Rule = function* (machine) {
  const { name, role, facts, survey } = machine;
  if (role === 'etcd') return;
  const file = facts.resolvConf;
  const fix = `Name a DNS server that pods can reach in ${file}.`;
  const stub = survey.resolvers.find(({ address }) => isLoopback(address));
  const silent = survey.resolvers.filter(({ state }) => state === 'silent').map(({ address }) => address);
  if (stub) {
    const message = `${file} on ${name} names the loopback server ${stub.address}, so CoreDNS would forward to itself and exit.`;
    yield errorUnlessScripted(machine)(machine, 'RESOLVER_LOOPBACK', message, fix);
  } else if (survey.resolvers.length === 0) {
    yield warning(
      machine,
      'RESOLVER_MISSING',
      `${file} on ${name} names no server, and CoreDNS needs one to forward to.`,
      fix,
    );
  } else if (silent.length > 0) {
    const message = `The DNS server ${silent.join(', ')} does not answer ${name}, so names outside the cluster may not resolve.`;
    yield warning(machine, 'RESOLVER_DEAD', message, fix);
  } else if (survey.resolvers.some(({ state }) => state === 'unknown')) {
    yield unchecked(machine, 'The DNS server', 'bash or timeout is missing');
  }
};

/** Slipway works out NO_PROXY for the proxy in the spec. This is about one that the host hands to its services itself. */
export const inheritedProxy: Rule = function* (machine, { spec, machines }) {
  const { inheritedNoProxy } = machine.survey;
  if (!inheritedNoProxy || machine.role === 'etcd') return;
  const servers = machines.filter(({ role }) => role === 'control-plane');
  const targets = [
    ...(spec.endpoint ? [spec.endpoint] : []),
    ...servers.map((server) => ({ host: primaryAddress(server), port: 6443 })),
  ];
  const gaps = targets.filter(({ host, port }) => !isExempt(inheritedNoProxy, host, port)).map(({ host }) => host);
  if (gaps.length === 0) return;
  yield error(
    machine,
    'NO_PROXY_MISSING',
    `systemd on ${machine.name} would give the kubelet HTTPS_PROXY with no exemption for ${gaps.join(', ')}, so it would call the API through the proxy.`,
    "Add them to NO_PROXY in systemd's DefaultEnvironment or the kubelet's drop-in, or move the proxy from there to the spec.",
    `NO_PROXY=${inheritedNoProxy.join(',')}`,
  );
};
