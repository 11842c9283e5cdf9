import type { Cause } from '../../../src/model/cause.ts';

export interface Expected {
  readonly code: string;
  /** Matches the first cause's subject, as in "Deployment shop/web". */
  readonly subject: RegExp;
  /** Each must match its summary, evidence, effects or fix. */
  readonly says?: readonly RegExp[];
}

const on = (machine: string, code: string, ...says: RegExp[]): Expected => ({
  code,
  subject: new RegExp(`^(Machine|Node) .*-${machine}$`),
  says,
});
const of = (subject: RegExp, code: string, ...says: RegExp[]): Expected => ({ code, subject, says });
const HOOK = /^ValidatingWebhookConfiguration mock$/;
const APP = /^Deployment default\/app$/;
const CLUSTER = /^Cluster /;

/** The first cause of each fault that is brought about on real nodes. Saved snapshots are judged by it too. */
export const EXPECTED: Readonly<Record<string, Expected>> = {
  'no-dhcp-lease': on('general-2', 'NO_ADDRESS'),
  'duplicate-hostname': on('general-2', 'DUPLICATE_HOSTNAME', /general-1/),
  'duplicate-machine-id': on('general-2', 'DUPLICATE_MACHINE_ID', /general-1/),
  'disk-full': on('general-2', 'DISK_FULL', /\/var\/lib\/kubelet/),
  'cgroup-driver-mismatch': on('general-2', 'CGROUP_DRIVER_MISMATCH'),
  'cri-plugin-disabled': on('general-2', 'CRI_DISABLED'),
  'sandbox-image-missing': on('general-2', 'SANDBOX_IMAGE_MISSING', /pause:0\.0/),
  'registry-untrusted': of(APP, 'REGISTRY_UNTRUSTED', /x509/),
  'registry-login-refused': of(APP, 'REGISTRY_LOGIN_REFUSED'),
  'forwarding-off': on('general-1', 'FORWARDING_OFF'),
  'leftover-cni-config': on('general-2', 'LEFTOVER_CNI_CONFIG', /00-old\.conflist/),
  'kubelet-stopped': on('general-2', 'KUBELET_STOPPED'),

  'port-6443-blocked': on('cp-2', 'PORT_BLOCKED', /6443/),
  'port-10250-blocked': on('general-1', 'PORT_BLOCKED', /10250/),
  'port-2380-blocked': on('cp-3', 'PORT_BLOCKED', /2380/),
  'overlay-port-blocked': on('general-1', 'OVERLAY_PORT_BLOCKED', /4789/),
  'mtu-mismatch': on('general-1', 'MTU_MISMATCH', /1300/, /1500/),
  'cidr-overlap-pods': of(CLUSTER, 'CIDR_OVERLAP', /10\.244\.0\.0\/16/),
  'cidr-overlap-services': of(CLUSTER, 'CIDR_OVERLAP', /10\.96\.0\.0\/12/),
  'wrong-node-ip': on('general-2', 'NODE_ADDRESS_WRONG', /172\.31\.250\.1/),
  'vip-in-use': of(/^Endpoint /, 'FLOATING_ADDRESS_IN_USE', /general-2/),
  'no-proxy-missing-kubelet': on('general-2', 'NO_PROXY_MISSING', /kubelet/),
  'no-proxy-missing-api-server': on('cp-1', 'NO_PROXY_MISSING', /\.svc/),
  'resolver-loopback': on('(cp|general)-\\d', 'RESOLVER_LOOPBACK', /127\.0\.0\.1/),
  'resolver-dead': on('(cp|general)-\\d', 'RESOLVER_DEAD'),
  'cni-interface-regex': of(/^DaemonSet kube-system\/kube-flannel$/, 'CNI_INTERFACE_UNMATCHED', /\^ens/, /eth0/),
  'calico-node-chain': of(
    /^DaemonSet kube-system\/calico-node$/,
    'CNI_INTERFACE_UNMATCHED',
    /calico-node crashes on every node/,
    /Unable to auto-detect an IPv4 address using interface regexes \[ens3\]/,
    /no pod network -> machine-controller-webhook cannot start -> MachineDeployments are refused/,
    /IP_AUTODETECTION_METHOD/,
    /eth0/,
  ),

  'endpoint-down': of(/^Endpoint /, 'ENDPOINT_DOWN'),
  'certificate-expired': on('cp-2', 'CERTIFICATE_EXPIRED', /etcd\/server\.crt/),
  'etcd-nospace': of(CLUSTER, 'ETCD_NO_SPACE'),
  'etcd-stale-member': of(/^EtcdMember .*-cp-3$/, 'ETCD_STALE_MEMBER'),
  'etcd-quorum-lost': of(CLUSTER, 'ETCD_QUORUM_LOST', /cp-2/, /cp-3/),

  'webhook-not-ready': of(HOOK, 'WEBHOOK_NOT_READY'),
  'webhook-wrong-port': of(HOOK, 'WEBHOOK_WRONG_PORT', /8443/, /8444/),
  'webhook-path-broken': of(HOOK, 'WEBHOOK_PATH_BROKEN', /cp-1/, /general-1/),
  'webhook-slow': of(HOOK, 'WEBHOOK_SLOW'),
  'webhook-slow-ignored': of(HOOK, 'WEBHOOK_SLOW', /Ignore|unchecked/),
  'webhook-wrong-ca': of(HOOK, 'WEBHOOK_WRONG_CA'),
  'webhook-unschedulable': of(/^Deployment mock\/mock$/, 'POD_UNSCHEDULABLE', /dedicated/),
  'cloud-provider-uninitialized': on('general-1', 'CLOUD_PROVIDER_UNINITIALIZED'),
  'pdb-blocks-drain': of(/^PodDisruptionBudget default\/app$/, 'PDB_BLOCKS_DRAIN'),
  'image-name-invalid': of(APP, 'IMAGE_NAME_INVALID'),
};

/** How a first cause differs from the fault's. Nothing when it is right. */
export function mismatch(fault: string, cause: Cause | undefined): string | undefined {
  const expected = EXPECTED[fault];
  if (!expected) return `nothing is expected of ${fault}`;
  if (!cause) return `no cause was found; expected ${expected.code}`;
  const { kind, namespace, name } = cause.subject;
  const subject = `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
  if (cause.code !== expected.code || !expected.subject.test(subject))
    return `${cause.code} of ${subject} (${cause.summary}); expected ${expected.code} of ${expected.subject}`;
  const text = [cause.summary, ...cause.evidence.map((each) => each.text), cause.effects.join(' -> '), cause.fix].join(
    '\n',
  );
  const unsaid = expected.says?.filter((pattern) => !pattern.test(text)) ?? [];
  return unsaid.length > 0 ? `it does not say ${unsaid.join(' or ')}:\n${text}` : undefined;
}
