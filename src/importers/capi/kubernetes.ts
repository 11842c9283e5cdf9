import { type Draft, some } from '../draft.ts';
import type { Field } from '../field.ts';
import { hasJinja, isCloudConfig, JINJA } from './boilerplate.ts';
import { settle } from './fields.ts';
import { carriedFlags, flagsIn } from './flags.ts';

/** kubeadm mounts this folder itself. */
const isMountedAnyway = (path: string): boolean => path === '/etc/kubernetes/pki';

function volumesOf(volumes: Field, hasCloud: boolean): Draft {
  return some(
    volumes.items().flatMap((volume) => {
      const hostPath = volume.settle().get('hostPath').peek() ?? '';
      if (isMountedAnyway(hostPath) || (hasCloud && isCloudConfig(hostPath))) return [];
      const create = volume.get('pathType').peek() === 'DirectoryOrCreate' || undefined;
      return volume.as({ hostPath, path: volume.get('mountPath'), readOnly: volume.get('readOnly'), create });
    }),
  );
}

function skipsKubeProxy(config: Field): boolean {
  const phases = ['init', 'join'].flatMap((step) => config.at(`${step}Configuration.skipPhases`).items());
  const isProxy = (phase: Field): boolean => phase.text() === 'addon/kube-proxy';
  for (const phase of phases.filter((each) => !isProxy(each) && each.peek() !== 'preflight'))
    phase.lose('shape', 'of the phases of kubeadm, Slipway can leave out only kube-proxy');
  return phases.some(isProxy);
}

function loseImages(cluster: Field): void {
  const why = "Slipway runs the images of the Kubernetes project's own release";
  for (const holder of [cluster, cluster.get('dns'), cluster.at('etcd.local')]) {
    holder.get('imageRepository').lose('minor', why, 'To pull them from a mirror, set spec.registry.mirrors.');
    holder.get('imageTag').lose('minor', why, 'Remove it.');
  }
}

/** `spec.kubernetes`, from the control plane's kubeadm settings. */
export function kubernetesOf(config: Field, hasCloud: boolean, moreNames: readonly Draft[]): Record<string, Draft> {
  const cluster = config.get('clusterConfiguration');
  // Cluster API fills these in from the Cluster and the control plane.
  settle(cluster, 'apiVersion', 'kind', 'clusterName', 'kubernetesVersion');
  loseImages(cluster);
  cluster
    .at('etcd.external')
    .lose(
      'shape',
      'Slipway runs etcd itself, and cannot use one that exists',
      'Set spec.etcd in a native spec, for etcd on machines of its own.',
    );
  cluster.at('etcd.local.dataDir').lose('minor', "Slipway keeps etcd's data in /var/lib/etcd", 'Mount the disk there.');
  cluster.at('apiServer.timeoutForControlPlane').lose('minor', 'Slipway does its own waiting', 'Use --timeout.');
  for (const key of ['encryptionAlgorithm', 'certificateValidityPeriodDays', 'caCertificateValidityPeriodDays'])
    cluster.get(key).lose('security', 'Slipway chooses the keys and lifetimes of certificates itself');

  const componentOf = (
    name: 'apiServer' | 'controllerManager' | 'scheduler' | 'etcd',
  ): { extraArgs: Record<string, string>; extraVolumes: Draft } => {
    const field = name === 'etcd' ? cluster.at('etcd.local') : cluster.get(name);
    field.get('extraEnvs').lose('shape', "Slipway sets no variables in the control plane's pods");
    return {
      extraArgs: carriedFlags(flagsIn(field.get('extraArgs')), name, hasCloud),
      extraVolumes: name === 'etcd' ? undefined : volumesOf(field.get('extraVolumes'), hasCloud),
    };
  };
  const apiServer = componentOf('apiServer');
  const sets = (flags: RegExp): boolean => Object.keys(apiServer.extraArgs).some((flag) => flags.test(flag));
  const names = cluster.at('apiServer.certSANs').items();
  for (const name of names) if (hasJinja(name.peek() ?? '')) name.lose('minor', JINJA);
  return {
    certSANs: [...names.filter((name) => !hasJinja(name.peek() ?? '')), ...moreNames],
    apiServer: cluster.get('apiServer').as(apiServer),
    controllerManager: cluster.get('controllerManager').as(componentOf('controllerManager')),
    scheduler: cluster.get('scheduler').as(componentOf('scheduler')),
    etcd: cluster.get('etcd').as(componentOf('etcd')),
    kubeProxy: skipsKubeProxy(config) ? { mode: 'none' } : undefined,
    // The file's own flags, volumes and files then do these jobs.
    encryptSecrets: sets(/^encryption-provider-config$/) ? false : undefined,
    audit: sets(/^audit-(policy-file|log-(path|max))/) ? { enabled: false } : undefined,
  };
}
