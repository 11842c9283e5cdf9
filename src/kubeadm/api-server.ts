import type { HostFile } from '../host/files.ts';
import { asksForCertificate, type NodeSettings } from '../node/settings.ts';
import { type ClusterSpec, endpointType } from '../spec/schema.ts';
import { readAsset } from '../util/assets.ts';
import { encryptionConfig, type EncryptionKeys } from './encryption.ts';

/** Mounted into the API server. */
export const SETTINGS = '/etc/kubernetes/api-server';
export const ENCRYPTION_CONFIG = `${SETTINGS}/encryption.json`;
const AUDIT_LOGS = '/var/log/kubernetes/audit';

/** A list of pairs, because some flags repeat. */
export type Flags = readonly (readonly [name: string, value: string])[];

/**
 * How long an API server that is told to stop goes on serving, while a load balancer learns from /readyz that it should
 * look elsewhere. A floating address must not move meanwhile, or the connections to it would be left hanging.
 */
export function shutdownDelaySeconds({ endpoint, provider }: ClusterSpec): number {
  const { local, azure, openstack, cloudDirector } = provider;
  if (!endpoint) return local ? 2 : (azure ?? openstack ?? cloudDirector?.loadBalancer) ? 15 : 0;
  return endpointType(endpoint) === 'floating' ? 0 : 15;
}

/** Slipway's safe defaults, less those that the user's own arguments replace. */
export function apiServerFlags(spec: ClusterSpec): Flags {
  const { audit, oidc, encryptSecrets, apiServer } = spec.kubernetes;
  const defaults: Record<string, string | undefined> = {
    ...(asksForCertificate(spec) && { 'kubelet-certificate-authority': '/etc/kubernetes/pki/ca.crt' }),
    profiling: 'false',
    'shutdown-delay-duration': `${shutdownDelaySeconds(spec)}s`,
    // Without it, open watches keep a stopping server alive for a minute.
    'shutdown-watch-termination-grace-period': '1s',
    ...(encryptSecrets && { 'encryption-provider-config': ENCRYPTION_CONFIG }),
    ...(audit.enabled && {
      'audit-policy-file': `${SETTINGS}/audit-policy.yaml`,
      'audit-log-path': `${AUDIT_LOGS}/audit.log`,
      'audit-log-maxage': String(audit.maxAgeDays),
      'audit-log-maxbackup': String(audit.maxBackups),
      'audit-log-maxsize': String(audit.maxSizeMb),
    }),
    ...(oidc && {
      'oidc-issuer-url': oidc.issuerUrl,
      'oidc-client-id': oidc.clientId,
      'oidc-username-claim': oidc.usernameClaim,
      'oidc-username-prefix': oidc.usernamePrefix,
      'oidc-groups-claim': oidc.groupsClaim,
      'oidc-groups-prefix': oidc.groupsPrefix,
      'oidc-ca-file': (oidc.caFile ?? oidc.ca) && `${SETTINGS}/oidc-ca.crt`,
    }),
  };
  const single = Object.entries({ ...defaults, ...apiServer.extraArgs });
  const claims = Object.entries(oidc?.requiredClaims ?? {});
  return [
    ...single.flatMap(([name, value]) => (value === undefined ? [] : [[name, value] as const])),
    ...claims.map(([claim, value]) => ['oidc-required-claim', `${claim}=${value}`] as const),
  ];
}

export const userVolumes = ({ extraVolumes = [] }: ClusterSpec['kubernetes']['apiServer']): object[] =>
  extraVolumes.map(({ hostPath, path = hostPath, readOnly = false, create }, index) => ({
    name: `extra-${index}`,
    hostPath,
    mountPath: path,
    readOnly,
    ...(create && { pathType: 'DirectoryOrCreate' }),
  }));

export const apiServerVolumes = ({ kubernetes }: ClusterSpec): object[] => [
  { name: 'settings', hostPath: SETTINGS, mountPath: SETTINGS, readOnly: true, pathType: 'DirectoryOrCreate' },
  ...(kubernetes.audit.enabled
    ? [{ name: 'audit-logs', hostPath: AUDIT_LOGS, mountPath: AUDIT_LOGS, pathType: 'DirectoryOrCreate' }]
    : []),
  ...userVolumes(kubernetes.apiServer),
];

export function apiServerFiles({ spec, attachment }: NodeSettings, keys: EncryptionKeys): HostFile[] {
  const { audit, oidc, encryptSecrets } = spec.kubernetes;
  const policy = audit.policyFile
    ? attachment(audit.policyFile)
    : (audit.policy ?? readAsset('kubeadm/audit-policy.yaml'));
  const issuerCa = oidc?.caFile ? attachment(oidc.caFile) : oidc?.ca;
  return [
    ...(encryptSecrets ? [{ path: ENCRYPTION_CONFIG, content: encryptionConfig(keys) }] : []),
    ...(audit.enabled ? [{ path: `${SETTINGS}/audit-policy.yaml`, content: policy }] : []),
    ...(issuerCa === undefined ? [] : [{ path: `${SETTINGS}/oidc-ca.crt`, content: issuerCa }]),
  ];
}
