import type { Path } from '../../util/yaml.ts';
import type { Fault } from '../fault.ts';
import type { ClusterSpec } from '../schema.ts';
import { placedGroups } from './places.ts';

/** Flags that Slipway sets, with the field that controls them if there is one. */
type Managed = [flags: RegExp, field?: string][];

const KUBELET: Managed = [
  [/^node-ip$/, "the host's nodeAddresses"],
  [/^hostname-override$/, "the host's name"],
  [/^cluster-domain$/, 'spec.network.dnsDomain'],
  [/^(config|kubeconfig|bootstrap-kubeconfig|container-runtime-endpoint|pod-manifest-path)$/],
];

const KUBELET_CONFIG: Managed = [
  [/^clusterDomain$/, 'spec.network.dnsDomain'],
  [/^(apiVersion|kind|staticPodPath|containerRuntimeEndpoint)$/],
];

export type ManagedComponent = 'apiServer' | 'controllerManager' | 'scheduler' | 'etcd' | 'kubelet';

/** With no settings, only the flags that are managed whatever the spec says. */
function managedFlags(kubernetes?: ClusterSpec['kubernetes']): Record<ManagedComponent, Managed> {
  const when = (on: unknown, flags: RegExp, field: string): Managed =>
    on ? [[flags, `spec.kubernetes.${field}`]] : [];
  const gates = when(Object.keys(kubernetes?.featureGates ?? {}).length, /^feature-gates$/, 'featureGates');
  const services: Managed[number] = [/^service-cluster-ip-range$/, 'spec.network.services'];
  return {
    apiServer: [
      [/^advertise-address$/, "the host's nodeAddresses"],
      [/^etcd-(servers|cafile|certfile|keyfile)$/, 'spec.etcd'],
      [/^(secure-port|client-ca-file|tls-cert-file|tls-private-key-file|service-account-signing-key-file)$/],
      services,
      ...gates,
      ...when(kubernetes?.encryptSecrets, /^encryption-provider-config$/, 'encryptSecrets'),
      ...when(kubernetes?.audit.enabled, /^audit-(policy-file|log-(path|maxage|maxbackup|maxsize))$/, 'audit'),
      ...when(kubernetes?.oidc, /^(oidc-(issuer-url|client-id)|authentication-config)$/, 'oidc'),
    ],
    controllerManager: [
      [/^(cluster-cidr|allocate-node-cidrs)$/, 'spec.network.pods'],
      [/^kubeconfig$/],
      services,
      ...gates,
    ],
    scheduler: [[/^kubeconfig$/], ...gates],
    etcd: [
      [
        /^(name|data-dir|wal-dir|force-new-cluster|initial-cluster.*|initial-advertise-peer-urls|advertise-client-urls)$/,
      ],
      [/^(listen-(peer|client)-urls|(peer-)?(cert|key|trusted-ca)-file)$/],
    ],
    kubelet: KUBELET,
  };
}

export const isManagedFlag = (component: ManagedComponent, flag: string): boolean =>
  managedFlags()[component].some(([flags]) => flags.test(flag.replaceAll('_', '-')));

export function* checkSettings(spec: ClusterSpec): Generator<Fault> {
  const managed = managedFlags(spec.kubernetes);
  for (const name of Object.keys(managed) as (keyof typeof managed)[]) {
    yield* checkFlags(spec.kubernetes[name].extraArgs, managed[name], ['spec', 'kubernetes', name, 'extraArgs']);
  }
  yield* checkFlags(spec.kubernetes.kubelet.config, KUBELET_CONFIG, ['spec', 'kubernetes', 'kubelet', 'config']);
  for (const { group, path } of placedGroups(spec)) {
    yield* checkFlags(group.kubelet.extraArgs, KUBELET, [...path, 'kubelet', 'extraArgs']);
    yield* checkFlags(group.kubelet.config, KUBELET_CONFIG, [...path, 'kubelet', 'config']);
  }

  const issuer = spec.kubernetes.oidc && new URL(spec.kubernetes.oidc.issuerUrl).hostname;
  if (issuer && spec.proxy?.password && !spec.proxy.noProxy.includes(issuer)) {
    yield {
      code: 'PROXY_PASSWORD_EXPOSED',
      path: ['spec', 'proxy', 'password'],
      reads: [
        ['spec', 'proxy'],
        ['spec', 'kubernetes', 'oidc'],
      ],
      says: "would stand in the API server's Pod, which needs the proxy to reach the OIDC issuer",
      fix: `Add ${issuer} to spec.proxy.noProxy, or use a proxy that needs no password.`,
    };
  }

  const logins = spec.registry.mirrors.map((login, i) => ({ login, path: ['spec', 'registry', 'mirrors', i] }));
  for (const { login, path } of [...logins, { login: spec.proxy, path: ['spec', 'proxy'] }]) {
    if (login?.password && !login.username) {
      const fix = 'Add username: {env: NAME}.';
      yield { code: 'SPEC_MISSING_FIELD', path, reads: [path], says: 'has a password but no username', fix };
    }
  }
}

function* checkFlags(args: object | undefined, managed: Managed, path: Path): Generator<Fault> {
  for (const flag of Object.keys(args ?? {})) {
    // The Kubernetes components read "_" in a flag's name as "-".
    const match = managed.find(([flags]) => flags.test(flag.replaceAll('_', '-')));
    if (!match) continue;
    yield {
      code: 'FLAG_MANAGED',
      path: [...path, flag],
      says: 'would override a setting that Slipway manages',
      fix: match[1] ? `Remove it, and set ${match[1]} instead.` : 'Remove it.',
    };
  }
}
