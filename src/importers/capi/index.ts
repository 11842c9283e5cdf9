import { RESERVED_GROUP_NAMES } from '../../spec/groups.ts';
import { isAddress } from '../../util/cidr.ts';
import { type Draft, finish } from '../draft.ts';
import type { Field } from '../field.ts';
import type { Importer, Input } from '../importer.ts';
import { nameThatFits } from '../lift.ts';
import { addonsOf } from './addons.ts';
import { floatingAddressOf } from './contents.ts';
import { first } from './fields.ts';
import { groupOf } from './group.ts';
import { repairOf } from './health.ts';
import { kubernetesOf } from './kubernetes.ts';
import { type Layout, layoutOf } from './layout.ts';
import { apiGroupOf, loseUnread, nameOf, Objects } from './objects.ts';
import { providerFor } from './providers/index.ts';
import type { Context, Infrastructure } from './providers/provider.ts';
import { checkCluster, checkLayout } from './rules.ts';
import { Topology } from './topology.ts';

function onlyCluster(objects: Objects, { ledger, file }: Input): Field | undefined {
  const [cluster, ...others] = objects.ofKind('Cluster').filter((each) => apiGroupOf(each) === 'cluster.x-k8s.io');
  for (const other of others)
    other.refuse('is a second Cluster, but a spec is one', 'Use one file for each cluster.', 'SPEC_SEVERAL_DOCUMENTS');
  if (!cluster) {
    ledger.refuse({
      code: 'SPEC_NOT_A_CLUSTER',
      message: `${file} holds objects of Cluster API, but no Cluster.`,
      fix: 'Give the file that has "kind: Cluster" with -f, and this one with --include.',
      location: { file, line: 1 },
    });
    return undefined;
  }
  if (!/\/v1(alpha[34]|beta[12])$/.test(cluster.get('apiVersion').peek() ?? ''))
    cluster.get('apiVersion').refuse('is not a version from v1alpha3 to v1beta2', 'Write cluster.x-k8s.io/v1beta2.');
  return objects.use(cluster);
}

/** The endpoint, and a name that leads to a floating address and so belongs in the certificate. */
function endpointOf(
  { cluster, layout }: Context,
  infrastructure: Infrastructure,
): { endpoint?: Draft; names: Draft[] } {
  const floating = floatingAddressOf(layout.controlPlane.config);
  const places = [cluster.get('spec'), layout.infrastructure] as const;
  const [host, port] = [first(places, 'controlPlaneEndpoint.host'), first(places, 'controlPlaneEndpoint.port')];
  const number = port.integer() || undefined;
  if (infrastructure.endpointType === 'none') {
    (floating?.origin ?? host).lose('minor', 'provider local makes its own load balancer', 'Remove it.');
    host.settle();
    return { names: [] };
  }
  const address = floating?.address ?? host.peek();
  if (floating && address && isAddress(address)) {
    const isNamed = host.filled && host.text() !== address;
    if (isNamed)
      host.note(`goes into the certificate only, and the nodes use ${address}`, 'Keep the name leading there.');
    const endpoint = { host: address, port: port.as(number), type: 'floating', interface: floating.interface };
    return { endpoint: (host.filled ? host : floating.origin).as(endpoint), names: isNamed ? [host] : [] };
  }
  floating?.origin.lose('shape', 'a floating address must be given as an IP address');
  const chosen = host.filled ? host : infrastructure.address;
  const type = host.filled ? infrastructure.endpointType : 'provider';
  return { endpoint: chosen?.filled ? chosen.as({ host: chosen, port: port.as(number), type }) : undefined, names: [] };
}

/** Cluster API fills in kubeadm's endpoint only if it is empty. Another one there is kept as a name in the certificate. */
function ownEndpointOf({ cluster, layout }: Context): Draft {
  const own = layout.controlPlane.config.at('clusterConfiguration.controlPlaneEndpoint');
  const host = own.text()?.replace(/^\[(.*)\](?::\d+)?$|^([^:]*):\d+$/, '$1$2');
  const given = first([cluster.get('spec'), layout.infrastructure], 'controlPlaneEndpoint.host');
  if (host === undefined || host === given.peek()) return undefined;
  own.lose(
    'shape',
    "the nodes use the Cluster's endpoint, and this name only goes into the certificate",
    "Make it the Cluster's controlPlaneEndpoint.",
  );
  return own.as(host);
}

function networkOf(cluster: Field, { controlPlane }: Layout): Record<string, Draft> {
  const [network, own] = [cluster.at('spec.clusterNetwork'), controlPlane.config.at('clusterConfiguration.networking')];
  const port = network.get('apiServerPort');
  if ((port.integer() ?? 6443) !== 6443) port.lose('shape', 'the API servers listen on 6443');
  // kubeadm's own settings win over the Cluster's.
  const ranges = (subnet: Field, blocks: Field): Draft =>
    subnet.or(blocks.settle()).as(subnet.text()?.split(',') ?? blocks);
  return {
    pods: ranges(own.get('podSubnet'), network.at('pods.cidrBlocks')),
    services: ranges(own.get('serviceSubnet'), network.at('services.cidrBlocks')),
    dnsDomain: own.get('dnsDomain').or(network.get('serviceDomain').settle()),
  };
}

function workersOf(context: Context, infrastructure: Infrastructure): Draft[] {
  const { cluster, layout } = context;
  const taken = new Set(RESERVED_GROUP_NAMES);
  const minorOf = (version: Field): string | undefined => /\d+\.\d+/.exec(version.peek() ?? '')?.[0];
  return layout.workers.map((pool, index) => {
    const version = first(pool.settings, 'version');
    if (version.text()?.replace(/^v/, '') !== layout.version.peek()?.replace(/^v/, ''))
      version.lose(
        minorOf(version) === minorOf(layout.version) ? 'minor' : 'shape',
        "all machines run the control plane's version",
        'Give them one version.',
      );
    // A machine's name begins with the cluster's anyway.
    const prefix = `${nameOf(cluster)}-`;
    const own = pool.name.startsWith(prefix) ? pool.name.slice(prefix.length) : pool.name;
    const short = nameThatFits(own, 55 - nameThatFits(nameOf(cluster)).length);
    const name = taken.has(short) ? `${short}-${index}` : short;
    taken.add(name);
    return pool.origin.as({ name, ...groupOf(pool, infrastructure.machinesOf(pool), context) });
  });
}

function draftOf(cluster: Field, layout: Layout, objects: Objects, input: Input): Draft {
  const provider = providerFor(layout, input);
  const context = { cluster, layout, objects, input, hasCloud: provider.hasCloud };
  const infrastructure = provider.read(context);
  const { controlPlane, version } = layout;
  const { endpoint, names } = endpointOf(context, infrastructure);
  names.push(ownEndpointOf(context));
  const { addons, plugin } = addonsOf(context);
  cluster
    .at('spec.managedExternalEtcdRef')
    .lose('shape', 'Slipway does not read that object', 'Set spec.etcd in a native spec.');
  if (cluster.at('spec.paused').boolean()) cluster.at('spec.paused').lose('minor', 'Slipway acts when you run `apply`');
  return {
    metadata: { name: cluster.at('metadata.name'), labels: cluster.at('metadata.labels') },
    spec: {
      kubernetes: { version, ...kubernetesOf(controlPlane.config, provider.hasCloud, names) },
      provider: layout.provider.as(infrastructure.provider),
      endpoint,
      controlPlane: controlPlane.origin.as(groupOf(controlPlane, infrastructure.machinesOf(controlPlane), context)),
      workers: workersOf(context, infrastructure),
      network: { plugin, ...networkOf(cluster, layout) },
      addons,
      proxy: infrastructure.proxy,
      repair: repairOf(layout.healthChecks),
    },
  };
}

export const importCapi: Importer = (input) => {
  const objects = new Objects(input);
  const cluster = onlyCluster(objects, input);
  if (!cluster) return undefined;
  checkCluster(cluster);
  const topology = cluster.at('spec.topology').filled ? new Topology(cluster, objects, input) : undefined;
  const layout = topology?.layout() ?? layoutOf(cluster, objects);
  checkLayout(layout);
  const draft = draftOf(cluster, layout, objects, input);
  // Finishing settles the fields that the draft copies.
  finish(draft);
  objects.loseTheRest(nameOf(cluster));
  topology?.patcher.results.forEach(loseUnread);
  return draft;
};
