import { type Draft, unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import { FEATURE_FILES, type Features } from './features.ts';
import type { Network } from './network.ts';
import { kubeletOf } from './nodes.ts';
import type { Project } from './project.ts';

function flagsOf(component: Field): Record<string, Draft> {
  const flags = component.get('flags');
  if (flags.get('feature-gates').present)
    flags.get('feature-gates').refuse('is forbidden here', 'Use featureGates instead.');
  const gates = component
    .get('featureGates')
    .entries()
    .map(([name, field]) => `${name}=${field.boolean() ?? false}`);
  return {
    ...Object.fromEntries(flags.entries().map(([name, field]) => [name, field.as(field.text() ?? '')])),
    'feature-gates': gates.join(',') || undefined,
  };
}

function etcdFlagsOf(etcd: Field): Record<string, Draft> {
  const [quota, mode, retention] = ['quotaBackendBytes', 'autoCompactionMode', 'autoCompactionRetention'].map((key) =>
    etcd.get(key),
  ) as [Field, Field, Field];
  const bytes = quota.integer() || undefined;
  if (bytes !== undefined && bytes < 2 ** 31) quota.refuse('must be at least 2 GiB', 'Write 2147483648 or more.');
  if (mode.filled && !/^(periodic|revision)$/.test(mode.peek() ?? ''))
    mode.refuse('is invalid', 'Use periodic or revision.');
  else if (mode.filled && !/^(\d+|(\d+(\.\d+)?(ns|us|ms|s|m|h))+)$/.test(retention.peek() ?? '0')) {
    retention.refuse('is neither a duration nor a number', 'Write it as 1h or 1000.');
  }
  return { 'quota-backend-bytes': bytes, 'auto-compaction-mode': mode, 'auto-compaction-retention': retention };
}

/** The settings of Kubernetes' components, in which the user's own flags come last and win. */
export function componentsOf(
  { manifest, cloud }: Project,
  features: Features,
  network: Network,
): Record<string, Draft> {
  const components = manifest.get('controlPlaneComponents');
  const ciphers = (key: string): string[] | undefined => unlessEmpty(manifest.get('tlsCipherSuites').get(key).texts());
  const own = flagsOf(components.get('apiServer'));
  const sets = (pattern: RegExp): boolean => Object.keys(own).some((flag) => pattern.test(flag));
  const logging = manifest.get('loggingConfig');
  const waitsForCloud = manifest.at('cloudProvider.external').boolean() && cloud?.name === 'none';
  return {
    ...(sets(/^audit-(policy-file|log-path)$/) && { audit: { enabled: false } }),
    ...(sets(/^encryption-provider-config$/) && { encryptSecrets: false }),
    ...features.settings,
    apiServer: {
      extraArgs: {
        ...network.apiServerFlags,
        ...features.flags,
        'tls-cipher-suites': ciphers('apiServer')?.join(','),
        ...own,
      },
      extraVolumes: features.files.length > 0 ? [{ hostPath: FEATURE_FILES, readOnly: true }] : undefined,
    },
    controllerManager: {
      extraArgs: { ...network.controllerManagerFlags, ...flagsOf(components.get('controllerManager')) },
    },
    scheduler: { extraArgs: flagsOf(components.get('scheduler')) },
    etcd: { extraArgs: { ...etcdFlagsOf(components.get('etcd')), 'cipher-suites': ciphers('etcd')?.join(',') } },
    kubelet: {
      extraArgs: { 'cloud-provider': waitsForCloud ? 'external' : undefined },
      config: unlessEmpty({
        ...kubeletOf(manifest.get('kubeletConfig')),
        containerLogMaxSize: logging.get('containerLogMaxSize').text(),
        containerLogMaxFiles: logging.get('containerLogMaxFiles').integer() || undefined,
        tlsCipherSuites: ciphers('kubelet'),
      }),
    },
    kubeProxy: network.kubeProxy,
  };
}
