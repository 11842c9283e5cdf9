import { HOME, type HostFile } from '../host/files.ts';
import { SlipwayError } from '../model/error.ts';
import { machineSubject } from '../model/finding.ts';
import type { NodeSettings } from '../node/settings.ts';
import type { Image, Release } from '../release/release.ts';
import { type ClusterSpec, endpointType } from '../spec/schema.ts';
import { httpsUrl } from '../util/address.ts';
import { canonicalAddress, contains, familyOf } from '../util/cidr.ts';
import { API_PORT, PKI } from './config.ts';
import { MANIFESTS } from './configure.ts';

export const HOLDERS = ['kube-vip', 'keepalived'] as const;
type Holder = (typeof HOLDERS)[number];

const KEEPALIVED_FOLDER = `${HOME}/keepalived`;
export const KEEPALIVED_CONFIG = `${KEEPALIVED_FOLDER}/keepalived.conf`;

/** What holds the cluster's floating address, if it has one: kube-vip where the release has it, else keepalived. */
export function holderOf({ endpoint }: ClusterSpec, release: Release): { name: Holder; image: Image } | undefined {
  if (!endpoint || endpointType(endpoint) !== 'floating') return undefined;
  for (const name of HOLDERS) {
    const image = release.optionalImages[name];
    if (image) return { name, image };
  }
  throw new SlipwayError(`The ${release.source} release ${release.version} has neither kube-vip nor keepalived.`, {
    code: 'RELEASE_INCOMPLETE',
    fix: 'Export the release with this spec, or use a load balancer of your own (endpoint.type: external).',
  });
}

function interfaceFor({ spec, facts, endpoint, name }: NodeSettings): string {
  const onSubnet = facts.addresses.find(({ cidr }) => contains(cidr, endpoint.host));
  const chosen = spec.endpoint?.interface ?? onSubnet?.interface;
  if (chosen) return chosen;
  throw new SlipwayError(`${name} has no interface on the subnet of the floating address ${endpoint.host}.`, {
    code: 'ENDPOINT_NOT_ON_SUBNET',
    subject: machineSubject(name),
    fix: "Choose an address on the control planes' subnet, or set endpoint.interface.",
  });
}

function staticPod(name: Holder, container: object, rest: object): HostFile {
  const securityContext = { capabilities: { drop: ['ALL'], add: ['NET_ADMIN', 'NET_RAW'] } };
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, namespace: 'kube-system', labels: { component: name, tier: 'control-plane' } },
    spec: {
      hostNetwork: true,
      priorityClassName: 'system-node-critical',
      containers: [{ name, imagePullPolicy: 'IfNotPresent', securityContext, ...container }],
      ...rest,
    },
  };
  return { path: `${MANIFESTS}/${name}.yaml`, content: JSON.stringify(pod, undefined, 2) };
}

function kubeVip(node: NodeSettings, image: Image): HostFile[] {
  const settings = {
    address: node.endpoint.host,
    port: String(API_PORT),
    vip_interface: interfaceFor(node),
    vip_subnet: familyOf(node.endpoint.host) === 'ipv4' ? '32' : '128',
    vip_arp: 'true',
    vip_nodename: node.name,
    cp_enable: 'true',
    cp_namespace: 'kube-system',
    vip_leaderelection: 'true',
    vip_leaseduration: '5',
    vip_renewdeadline: '3',
    vip_retryperiod: '1',
  };
  const container = {
    image: image.reference,
    args: ['manager'],
    env: Object.entries(settings).map(([name, value]) => ({ name, value })),
    volumeMounts: [{ name: 'kubeconfig', mountPath: '/etc/kubernetes/admin.conf', readOnly: true }],
  };
  return [
    staticPod('kube-vip', container, {
      hostAliases: [{ ip: '127.0.0.1', hostnames: ['kubernetes'] }],
      // admin.conf gets its rights through the endpoint, which does not exist before kube-vip runs.
      volumes: [{ name: 'kubeconfig', hostPath: { path: '/etc/kubernetes/super-admin.conf', type: 'File' } }],
    }),
  ];
}

function keepalived(node: NodeSettings, image: Image, controlPlanes: readonly (readonly string[])[]): HostFile[] {
  const { host } = node.endpoint;
  const ofFamily = (addresses: readonly string[]): string[] =>
    addresses.filter((address) => familyOf(address) === familyOf(host));
  const [own] = ofFamily(node.addresses);
  const peers = controlPlanes.flatMap(ofFamily).filter((address) => address !== own);
  // Any number will do, as long as the control planes agree on it.
  const router = (Number.parseInt(node.clusterId.slice(0, 8), 16) % 255) + 1;
  const config = `global_defs {
  vrrp_version 3
  script_user root
  enable_script_security
  max_auto_priority -1
  vrrp_garp_master_refresh 30
}
vrrp_script api_server {
  script "/usr/bin/curl -fsS -o /dev/null --max-time 3 --cacert /ca.crt ${httpsUrl('localhost', API_PORT)}/readyz"
  interval 1
  timeout 4
  rise 1
  fall 3
  init_fail
}
vrrp_instance api {
  state BACKUP
  nopreempt
  interface ${interfaceFor(node)}
  virtual_router_id ${router}
  priority 100
  advert_int 1
${peers.length > 0 ? `  unicast_src_ip ${own}\n  check_unicast_src\n  unicast_peer {\n${peers.map((peer) => `    ${peer}\n`).join('')}  }` : ''}
  virtual_ipaddress {
    ${canonicalAddress(host)}
  }
  track_script {
    api_server
  }
}
`;
  const container = {
    image: image.reference,
    command: [
      'keepalived',
      '--dont-fork',
      '--log-console',
      '--no-syslog',
      '--vrrp',
      '--use-file=/config/keepalived.conf',
    ],
    securityContext: { capabilities: { drop: ['ALL'], add: ['NET_ADMIN', 'NET_RAW', 'SETUID', 'SETGID'] } },
    volumeMounts: [
      { name: 'config', mountPath: '/config', readOnly: true },
      { name: 'ca', mountPath: '/ca.crt', readOnly: true },
    ],
  };
  const volumes = [
    { name: 'config', hostPath: { path: KEEPALIVED_FOLDER, type: 'Directory' } },
    { name: 'ca', hostPath: { path: `${PKI}/ca.crt`, type: 'File' } },
  ];
  return [{ path: KEEPALIVED_CONFIG, content: config }, staticPod('keepalived', container, { volumes })];
}

/** The static pod that moves the floating address to a control plane whose API server works. */
export function floatingAddressFiles(node: NodeSettings, controlPlanes: readonly (readonly string[])[]): HostFile[] {
  const holder = holderOf(node.spec, node.release);
  if (!holder) return [];
  return holder.name === 'kube-vip' ? kubeVip(node, holder.image) : keepalived(node, holder.image, controlPlanes);
}
