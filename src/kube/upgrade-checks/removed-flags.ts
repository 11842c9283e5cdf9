import type { Finding } from '../../model/finding.ts';
import { groupsOf } from '../../spec/groups.ts';
import type { ClusterSpec } from '../../spec/schema.ts';
import { minorOf } from '../../spec/versions.ts';

type Component = 'apiServer' | 'controllerManager' | 'kubelet' | 'etcd';
type Flags = Readonly<Record<string, string>>;

/** Flags on which a program exits, by the first minor that lacks them: etcd's own for etcd, else Kubernetes'. */
const REMOVED: Readonly<Record<Component, readonly (readonly [minor: number, flags: RegExp])[]>> = {
  apiServer: [
    [31, /^cloud-provider-gce-(l7)?lb-src-cidrs$/],
    [33, /^cloud-(provider|config)$/],
  ],
  controllerManager: [
    [31, /^volume-host-(cidr-denylist|allow-local-loopback)$/],
    [31, /^(horizontal-pod-autoscaler-(up|down)scale-delay|cloud-provider-gce-lb-src-cidrs)$/],
    [37, /^concurrent-service-syncs$/],
  ],
  kubelet: [
    [30, /^azure-container-registry-config$/],
    [31, /^(keep-terminated-pod-volumes|iptables-(drop|masquerade)-bit)$/],
    [34, /^(cloud-config|register-schedulable)$/],
    [35, /^pod-infra-container-image$/],
    // cAdvisor's.
    [37, /^(containerd(-namespace)?|(boot|machine)-id-file|(storage-driver|event-storage)-.*)$/],
    [37, /^global-housekeeping-interval$/],
  ],
  etcd: [
    [6, /^(enable-v2|experimental-enable-v2v3|proxy(-.*)?)$/],
    [7, /^(experimental-.*|discovery(-proxy)?)$/],
  ],
};

/** kubeadm gives etcd 3.6 the successors of these two, and etcd refuses a setting that comes under both its names. */
const clashesWithKubeadm = (flag: string, flags: Flags): boolean =>
  flag === 'experimental-watch-progress-notify-interval' ||
  (flag === 'experimental-initial-corrupt-check' && (flags['feature-gates']?.includes('InitialCorruptCheck') ?? true));

function firstWithout(component: Component, flag: string, flags: Flags): number | undefined {
  if (component === 'etcd' && clashesWithKubeadm(flag, flags)) return 6;
  return REMOVED[component].find(([, names]) => names.test(flag.replaceAll('_', '-')))?.[0];
}

/** The spec's own flags that the end of an upgrade does not take. etcd would find that out past the point of no return. */
export function checkRemovedFlags(spec: ClusterSpec, target: { version: string; etcdTag: string }): Finding[] {
  const places: (readonly [Component, where: string, Flags])[] = [
    ...(Object.keys(REMOVED) as Component[]).map(
      (component) =>
        [component, `spec.kubernetes.${component}.extraArgs`, spec.kubernetes[component].extraArgs] as const,
    ),
    ...groupsOf(spec).map(
      ({ name, group }) => ['kubelet', `kubelet.extraArgs of the group ${name}`, group.kubelet.extraArgs] as const,
    ),
  ];
  return places.flatMap(([component, where, flags]) =>
    Object.keys(flags).flatMap((flag): Finding[] => {
      const isEtcd = component === 'etcd';
      const minor = firstWithout(component, flag, flags);
      if (minor === undefined || minor > minorOf(isEtcd ? target.etcdTag : target.version)) return [];
      const successor =
        isEtcd && flag.startsWith('experimental-')
          ? ' From etcd 3.6 on, most such flags have a successor without the prefix, or one in feature-gates.'
          : '';
      return [
        {
          code: 'FLAG_REMOVED',
          severity: 'error',
          subject: { kind: 'Flag', name: `${component}/${flag}` },
          message: `${where} has ${flag}, with which ${isEtcd ? `etcd 3.${minor}` : `Kubernetes 1.${minor}`} does not start.`,
          fix: `Take it out, then repeat the command.${successor}`,
        },
      ];
    }),
  );
}
