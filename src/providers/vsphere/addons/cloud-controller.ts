import { stringify } from 'yaml';
import { rangesIn } from '../../../guest/addresses.ts';
import { account, authenticationReader, READ } from '../../../guest/workloads.ts';
import type { KubeObject } from '../../../kube/objects.ts';
import { floatingAddress } from '../../../node/system/needs.ts';
import { groupsOf } from '../../../spec/groups.ts';
import type { ClusterSpec } from '../../../spec/schema.ts';
import { minorOf } from '../../../spec/versions.ts';
import { familyOf, overlaps } from '../../../util/cidr.ts';
import type { ProviderContext } from '../../provider.ts';
import { loginOf, settingsOf } from '../settings.ts';
import { CA_KEY, CONFIG_FOLDER, type Connection, CONTROL_PLANE, secret, workload } from './parts.ts';

const NAME = 'vsphere-cloud-controller-manager';
const NAMESPACE = 'kube-system';
const CONFIG = 'vsphere-cloud-config';
const LOGIN = 'vsphere-cloud-secret';
const FILE = 'vsphere.conf';
/** It has a release for each minor of Kubernetes. These are the ones whose manifests name a later patch than 0. */
const PATCHES: Readonly<Record<number, number>> = { 30: 1, 32: 1 };

export function controllerObjects({ version, cluster }: Pick<ProviderContext, 'version' | 'cluster'>): KubeObject[] {
  const minor = minorOf(version);
  return [
    ...account(
      NAME,
      [
        ['', 'nodes', `${READ} update patch delete`],
        ['', 'nodes/status services/status', 'patch'],
        ['', 'services', 'list watch update patch'],
        ['', 'events', 'create update patch'],
        ['', 'persistentvolumes', `${READ} update`],
        ['', 'secrets', READ],
      ],
      {
        local: [
          ['', 'serviceaccounts endpoints', `${READ} create update`],
          ['coordination.k8s.io', 'leases', `${READ} create update`],
        ],
      },
    ),
    authenticationReader(NAME),
    workload('DaemonSet', NAME, NAMESPACE, {
      hostNetwork: true,
      priorityClassName: 'system-node-critical',
      nodeSelector: { [CONTROL_PLANE]: '' },
      tolerations: [
        { effect: 'NoSchedule', operator: 'Exists' },
        { key: 'node.kubernetes.io/not-ready', operator: 'Exists' },
      ],
      securityContext: { runAsUser: 1001 },
      containers: [
        {
          name: 'controller',
          image: `registry.k8s.io/cloud-pv-vsphere/cloud-provider-vsphere:v1.${minor}.${PATCHES[minor] ?? 0}`,
          args: ['--cloud-provider=vsphere', `--cloud-config=${CONFIG_FOLDER}/${FILE}`],
          // Without it the controller refuses to start with two families.
          ...(cluster.spec.network.pods.length > 1 && { env: [{ name: 'ENABLE_ALPHA_DUAL_STACK', value: 'true' }] }),
          resources: { requests: { cpu: '200m' } },
          volumeMounts: [{ name: 'config', mountPath: CONFIG_FOLDER, readOnly: true }],
        },
      ],
      volumes: [{ name: 'config', secret: { secretName: CONFIG } }],
    }),
  ];
}

/**
 * The controller gives a node one address of its VM, and fails if that is not the kubelet's. It prefers fixed ones, in
 * no order, so it must pass over those of further interfaces, and the floating address.
 */
function foreignRanges(spec: ClusterSpec): string[] {
  const pools = groupsOf(spec).map(({ group }) =>
    (group.machine.networks ?? []).map(({ addresses = [] }) => addresses),
  );
  const own = pools.flatMap(([first = []]) => first.flatMap(rangesIn));
  const further = pools.flatMap((each) => each.slice(1).flat()).flatMap(rangesIn);
  const floating = floatingAddress(spec);
  const others = further.filter((range) => !own.some((each) => overlaps(each, range)));
  return [...new Set([...(floating ? rangesIn(floating) : []), ...others])];
}

/** With a configuration of the user's, the login that makes the VMs is not handed to the controller. */
export async function controllerSecrets(context: ProviderContext, connection: Connection): Promise<KubeObject[]> {
  const { cloudConfig } = settingsOf(context);
  const { host, port, datacenter, thumbprint, ca, insecure } = connection;
  if (cloudConfig) return [secret(CONFIG, NAMESPACE, { [FILE]: await context.secret(cloudConfig), [CA_KEY]: ca })];
  const { spec } = context.cluster;
  const excluded = foreignRanges(spec).join(',');
  const config = {
    global: {
      port,
      thumbprint,
      caFile: ca && `${CONFIG_FOLDER}/${CA_KEY}`,
      insecureFlag: insecure,
      secretName: LOGIN,
      secretNamespace: NAMESPACE,
      ipFamily: spec.network.pods.map(familyOf),
    },
    vcenter: { [host]: { server: host, datacenters: [datacenter] } },
    nodes: excluded
      ? { excludeInternalNetworkSubnetCidr: excluded, excludeExternalNetworkSubnetCidr: excluded }
      : undefined,
  };
  const { user, password } = await loginOf(context);
  return [
    secret(CONFIG, NAMESPACE, { [FILE]: stringify(config, { version: '1.1' }), [CA_KEY]: ca }),
    // This form of the keys also takes an IPv6 address.
    secret(LOGIN, NAMESPACE, { server_0: host, username_0: user, password_0: password }),
  ];
}
