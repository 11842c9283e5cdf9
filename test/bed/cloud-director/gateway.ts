// The NSX-T edge gateway: NAT rules, port profiles and the load balancer. They carry real traffic through the backing.
import { randomUUID } from 'node:crypto';
import type { Target } from '../backed/index.ts';
import { type Answer, type Call, demand, filtered, found, jsonBody, jsonPage, type Routes } from './protocol.ts';
import { addressesOf, type Json, type Site } from './site.ts';

type Kind = 'rules' | 'portProfiles' | 'pools' | 'services';

const urn = ({ gateway }: Site): string => `urn:vcloud:gateway:${gateway.id}`;
const enginesOf = ({ gateway }: Site): string => `urn:vcloud:serviceEngineGroup:${gateway.id}`;
const itemAt = ({ site }: Call, kind: Kind, id: string): Json => found(site[kind].find((each) => each.id === id));
const isOuter = ({ gateway }: Site, address: string): boolean =>
  !gateway.range || [...addressesOf(gateway.range)].includes(address);

/** Where each address and port of the gateway leads. */
function forwardsOf(site: Site): Map<string, Target[]> {
  const forwards = new Map<string, Target[]>();
  for (const { virtualIpAddress, servicePorts, loadBalancerPoolRef } of site.services) {
    const pool = site.pools.find(({ id }) => id === loadBalancerPoolRef.id);
    const members = (pool?.members ?? []).map((each: Json) => ({ address: each.ipAddress, port: each.port }));
    forwards.set(`${virtualIpAddress}:${servicePorts[0].portStart}`, members);
  }
  for (const rule of site.rules.filter(({ type }) => type === 'DNAT')) {
    const profile = site.portProfiles.find(({ id }) => id === rule.applicationPortProfile.id);
    const inner = { address: rule.internalAddresses, port: Number(profile?.applicationPorts[0].destinationPorts[0]) };
    forwards.set(
      `${rule.externalAddresses}:${rule.dnatExternalPort}`,
      forwards.get(`${inner.address}:${inner.port}`) ?? [inner],
    );
  }
  return forwards;
}

/** A gateway takes one change at a time, and answers with only the address of a task. */
function change({ site, tasks, backing, origin }: Call, operation: string, effect: () => unknown): Answer {
  const task = tasks.start(operation, [site.gateway.id], async () => {
    const before = forwardsOf(site);
    effect();
    const after = forwardsOf(site);
    for (const front of new Set([...before.keys(), ...after.keys()])) {
      if (JSON.stringify(before.get(front)) === JSON.stringify(after.get(front))) continue;
      const [address = '', port] = front.split(':');
      await backing.balance({ address, port: Number(port) }, after.get(front));
    }
  });
  return { status: 202, headers: { location: `${origin}/api/task/${task.id}` } };
}

const READERS: Record<Kind, (call: Call) => Json> = {
  rules(call) {
    const rule = jsonBody(
      call,
      'name type enabled externalAddresses internalAddresses',
      'id description dnatExternalPort applicationPortProfile firewallMatch logging',
    );
    demand(rule.type === 'DNAT' && typeof rule.dnatExternalPort === 'string', 'A DNAT rule has its port as text.');
    demand(isOuter(call.site, rule.externalAddresses), `${rule.externalAddresses} is not allocated to the gateway.`);
    demand(
      !call.site.services.some((each) => each.virtualIpAddress === rule.externalAddresses),
      'A virtual service has the address.',
    );
    itemAt(call, 'portProfiles', rule.applicationPortProfile?.id);
    return rule;
  },
  portProfiles(call) {
    const profile = jsonBody(call, 'name scope orgRef contextEntityId applicationPorts', 'description');
    demand(profile.scope === 'TENANT', 'A tenant can only make profiles of the scope TENANT.');
    found(
      profile.orgRef.id === `urn:vcloud:org:${call.site.org.id}` &&
        profile.contextEntityId === `urn:vcloud:vdc:${call.site.vdc.id}`,
    );
    return profile;
  },
  pools(call) {
    const pool = jsonBody(
      call,
      'name gatewayRef',
      'id description enabled defaultPort members healthMonitors algorithm gracefulTimeoutPeriod',
    );
    found(pool.gatewayRef.id === urn(call.site));
    demand(call.site.gateway.hasServiceEngines, 'The load balancer is not enabled on the gateway.');
    return pool;
  },
  services(call) {
    const service = jsonBody(
      call,
      'name enabled gatewayRef loadBalancerPoolRef serviceEngineGroupRef virtualIpAddress servicePorts applicationProfile',
      'description',
    );
    found(service.gatewayRef.id === urn(call.site) && service.serviceEngineGroupRef.id === enginesOf(call.site));
    itemAt(call, 'pools', service.loadBalancerPoolRef.id);
    const users = [
      ...call.site.services.map((each) => each.virtualIpAddress),
      ...call.site.rules.map((each) => each.externalAddresses),
    ];
    demand(!users.includes(service.virtualIpAddress), `${service.virtualIpAddress} is in use.`);
    return service;
  },
};

function collection(kind: Kind, path: string): Routes {
  return {
    [`POST ${path}/?`](call) {
      const item: Json = {
        ...READERS[kind](call),
        id: kind === 'rules' ? randomUUID() : `urn:vcloud:${kind}:${randomUUID()}`,
      };
      call.tasks.requireIdle(call.site.gateway.id);
      // The names of NAT rules need not be unique.
      demand(
        kind === 'rules' || !call.site[kind].some(({ name }) => name === item.name),
        `${item.name} exists.`,
        'DUPLICATE_NAME',
      );
      return change(call, `create-${kind}`, () => call.site[kind].push(item));
    },
    [`GET ${path}/([^/]+)`]: (call, id) => ({ json: itemAt(call, kind, id) }),
    [`PUT ${path}/([^/]+)`](call, id) {
      const [item, update] = [itemAt(call, kind, id), READERS[kind](call)];
      demand(update.id === id, 'The id in the body must be that of the URL.');
      return change(call, `update-${kind}`, () => Object.assign(item, update));
    },
    [`DELETE ${path}/([^/]+)`](call, id) {
      const { site } = call;
      const item = itemAt(call, kind, id);
      const users = [
        ...site.services.map((each) => each.loadBalancerPoolRef),
        ...site.rules.map((each) => each.applicationPortProfile),
      ];
      demand(item.scope !== 'SYSTEM' && !users.some((user) => user?.id === id), `${item.name} is in use.`);
      return change(call, `delete-${kind}`, () => (site[kind] = site[kind].filter((other) => other !== item)));
    },
  };
}

export function gateway(site: Site): Routes {
  const own = `/cloudapi/1.0.0/edgeGateways/${urn(site)}`;
  const summaries = (items: Json[]): Json[] =>
    items.map(({ id, name, virtualIpAddress }) => ({ id, name, virtualIpAddress }));
  return {
    [`GET ${own}`]() {
      const { name, range } = site.gateway;
      const subnet = range && {
        gateway: range[0].replace(/\d+$/, '1'),
        prefixLength: 24,
        enabled: true,
        primaryIp: range[0],
        ipRanges: { values: [{ startAddress: range[0], endAddress: range[1] }] },
      };
      return {
        json: {
          id: urn(site),
          name,
          ownerRef: { id: `urn:vcloud:vdc:${site.vdc.id}` },
          orgRef: { id: `urn:vcloud:org:${site.org.id}` },
          gatewayBacking: { gatewayType: 'NSXT_BACKED' },
          edgeGatewayUplinks: [{ usingIpSpace: !range, subnets: subnet ? { values: [subnet] } : null }],
        },
      };
    },
    [`GET ${own}/usedIpAddresses`](call) {
      const used = [
        ...site.rules.map((each) => each.externalAddresses),
        ...site.services.map((each) => each.virtualIpAddress),
      ];
      return jsonPage(
        call,
        [...new Set(used)].map((ipAddress) => ({ ipAddress })),
      );
    },
    // Rules are paged by a cursor, which only the Link header gives.
    [`GET ${own}/nat/rules/?`]({ url, origin }) {
      const from = Number(url.searchParams.get('cursor') ?? 0);
      const next = from + site.pageSize;
      const link = `<${origin}${url.pathname}?cursor=${next}>;rel="lastPage nextPage";type="application/json"`;
      return {
        json: { status: 'REALIZED', values: site.rules.slice(from, next) },
        headers: next < site.rules.length ? { link } : undefined,
      };
    },
    [`GET ${own}/loadBalancer/poolSummaries`]: (call) => jsonPage(call, summaries(site.pools)),
    [`GET ${own}/loadBalancer/virtualServiceSummaries`]: (call) => jsonPage(call, summaries(site.services)),
    'GET /cloudapi/1.0.0/applicationPortProfiles/?': (call) =>
      jsonPage(
        call,
        filtered(call, site.portProfiles, 'name scope _context', (each) => ({
          ...each,
          _context: `urn:vcloud:vdc:${site.vdc.id}`,
        })),
      ),
    'GET /cloudapi/1.0.0/loadBalancer/serviceEngineGroups/assignments/?'(call) {
      const assignment = {
        serviceEngineGroupRef: { id: enginesOf(site), name: 'shared' },
        maxVirtualServices: 10,
        numDeployedVirtualServices: site.services.length,
      };
      return jsonPage(
        call,
        filtered(call, site.gateway.hasServiceEngines ? [assignment] : [], 'gatewayRef.id', () => ({
          'gatewayRef.id': urn(site),
        })),
      );
    },
    ...collection('rules', `${own}/nat/rules`),
    ...collection('portProfiles', '/cloudapi/1.0.0/applicationPortProfiles'),
    ...collection('pools', '/cloudapi/1.0.0/loadBalancer/pools'),
    ...collection('services', '/cloudapi/1.0.0/loadBalancer/virtualServices'),
  };
}
