import semver from 'semver';
import { repeats } from '../../spec/fault.ts';
import { isCidr } from '../../util/cidr.ts';
import { conform } from '../conform.ts';
import type { Field } from '../field.ts';
import { first, selects } from './fields.ts';
import type { Layout, Pool } from './layout.ts';
import { kindOf, nameOf } from './objects.ts';

// What Cluster API's webhooks and schemas reject. A list of fields is the union over v1alpha3 to v1beta2.

const only = (field: Field, names: string): void =>
  conform(field, Object.fromEntries(names.split(' ').map((name) => [name, 'any'])));

const CLUSTER =
  'paused clusterNetwork controlPlaneEndpoint controlPlaneRef infrastructureRef topology availabilityGates managedExternalEtcdRef';
const CONTROL_PLANE =
  'replicas version machineTemplate infrastructureTemplate kubeadmConfigSpec nodeDrainTimeout upgradeAfter rollout ' +
  'rolloutAfter rolloutBefore rolloutStrategy remediation remediationStrategy machineNaming machineNamingStrategy';
const DEPLOYMENT =
  'clusterName replicas selector template strategy rollout rolloutAfter remediation deletion paused minReadySeconds ' +
  'revisionHistoryLimit progressDeadlineSeconds machineNaming machineNamingStrategy';
const MACHINE =
  'clusterName bootstrap infrastructureRef version providerID failureDomain minReadySeconds readinessGates taints ' +
  'deletion nodeDrainTimeout nodeVolumeDetachTimeout nodeDeletionTimeout';
const CONFIG =
  'clusterConfiguration initConfiguration joinConfiguration files diskSetup mounts bootCommands preKubeadmCommands ' +
  'postKubeadmCommands users ntp format verbosity ignition useExperimentalRetryJoin';

function demand(field: Field, fix: string): void {
  if (!field.filled) field.refuse('is missing', fix);
}

function checkName(object: Field): void {
  if (/^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?$/.test(nameOf(object))) return;
  const says = 'must have 1 to 63 lower-case letters, digits, "-" and ".", and begin and end with a letter or digit';
  object.at('metadata.name').refuse(says, 'Rename it.');
}

function checkVersion(version: Field): void {
  if (version.filled && !semver.valid(version.peek()))
    version.refuse('must be a full semantic version', 'Write the patch too, as in v1.34.1.');
}

export function checkCluster(cluster: Field): void {
  const spec = cluster.get('spec');
  checkName(cluster);
  only(spec, CLUSTER);
  only(spec.get('clusterNetwork'), 'apiServerPort pods services serviceDomain');
  if (!['controlPlaneRef', 'infrastructureRef', 'topology'].some((key) => spec.get(key).filled))
    spec.refuse('must have one of controlPlaneRef, infrastructureRef and topology', 'Add the references.');
  for (const key of ['pods', 'services']) {
    for (const range of spec.at(`clusterNetwork.${key}.cidrBlocks`).items())
      if (!isCidr(range.peek() ?? '')) range.refuse('is not an address range', 'Write a range such as 192.168.0.0/16.');
  }
  const topology = spec.get('topology');
  if (!topology.filled) return;
  demand(first(topology, 'classRef.name', 'class'), 'Name the ClusterClass.');
  demand(topology.get('version'), 'Give the Kubernetes version, as in v1.34.1.');
}

function checkConfig(config: Field): void {
  only(config, CONFIG);
  const files = config.get('files').items();
  for (const file of files) {
    demand(file.get('path'), 'Say where the file goes.');
    if (file.get('content').filled && file.get('contentFrom').filled)
      file.refuse('has both content and contentFrom', 'Keep one of them.');
    for (const key of file.get('contentFrom').present ? ['name', 'key'] : [])
      demand(file.at(`contentFrom.secret.${key}`), `Give the Secret's ${key}.`);
  }
  for (const file of repeats(files, (each) => each.get('path').peek() ?? ''))
    file.get('path').refuse('is the path of an earlier file', 'Keep one of them.');
  for (const user of config.get('users').items()) {
    if (user.get('passwd').filled && user.get('passwdFrom').filled)
      user.refuse('has both passwd and passwdFrom', 'Keep one of them.');
  }
  if (config.get('ignition').filled && config.get('format').peek() !== 'ignition')
    config.get('format').refuse('must be ignition, since there are settings for Ignition', 'Set it, or remove them.');
  const etcd = config.at('clusterConfiguration.etcd');
  if (etcd.get('local').filled && etcd.get('external').filled)
    etcd.refuse('is both local and external', 'Keep one of them.');
}

export const strategyOf = ({ settings }: Pool): Field =>
  first(settings, 'rollout.strategy', 'rolloutStrategy', 'strategy');

function checkControlPlane(pool: Pool): void {
  const { origin, settings, config } = pool;
  if (kindOf(origin) === 'KubeadmControlPlane') {
    only(origin.get('spec'), CONTROL_PLANE);
    demand(origin.at('spec.version'), 'Give the Kubernetes version, as in v1.34.1.');
    demand(first(settings, 'infrastructureRef', 'infrastructureTemplate'), "Refer to the provider's machine template.");
  }
  const replicas = first(settings, 'replicas');
  const count = replicas.integer() ?? 1;
  if (count < 1) replicas.refuse('must be at least 1', 'Use 1, 3 or 5.');
  else if (count % 2 === 0 && !config.at('clusterConfiguration.etcd.external').filled)
    replicas.refuse('cannot be an even number when etcd is stacked', `Use ${count - 1} or ${count + 1}.`);
  const strategy = strategyOf(pool);
  if ((strategy.get('type').peek() ?? 'RollingUpdate') !== 'RollingUpdate')
    strategy.get('type').refuse('must be RollingUpdate', 'Write RollingUpdate.');
  const surge = strategy.at('rollingUpdate.maxSurge');
  if (!['0', '1'].includes(surge.peek() ?? '1')) surge.refuse('must be 0 or 1', 'Use 1.');
  else if (surge.peek() === '0' && count < 3) surge.refuse('can be 0 only with at least 3 replicas', 'Use 1.');
}

function checkSelector(origin: Field): void {
  const [selector, labels] = [origin.at('spec.selector'), origin.at('spec.template.metadata.labels')];
  // The webhook first writes the cluster's name into both.
  const key = 'cluster.x-k8s.io/cluster-name';
  const cluster = selector.get('matchLabels').get(key).peek() ?? origin.at('spec.clusterName').peek() ?? '';
  if (!selects(selector, { ...labels.textMap(), [key]: cluster }))
    labels.refuse('must match spec.selector', 'Give the template every label that the selector asks for.');
}

function checkWorkers(pool: Pool): void {
  const { origin, settings } = pool;
  if (['MachineDeployment', 'MachinePool'].includes(kindOf(origin))) {
    const machine = origin.at('spec.template.spec');
    checkName(origin);
    only(machine, MACHINE);
    demand(origin.at('spec.clusterName'), 'Name the Cluster.');
    demand(machine.get('infrastructureRef'), "Refer to the provider's machine template.");
    if (!machine.at('bootstrap.configRef').filled && !machine.at('bootstrap.dataSecretName').present)
      machine.get('bootstrap').refuse('needs configRef or dataSecretName', 'Refer to a KubeadmConfigTemplate.');
    if (machine.get('clusterName').peek() !== origin.at('spec.clusterName').peek())
      machine.get('clusterName').refuse('must be the same as spec.clusterName', 'Name the Cluster in both.');
  }
  if (kindOf(origin) === 'MachineDeployment') {
    only(origin.get('spec'), DEPLOYMENT);
    checkSelector(origin);
  }
  checkVersion(first(settings, 'version'));
  const update = strategyOf(pool).get('rollingUpdate');
  const limits = [update.get('maxSurge'), update.get('maxUnavailable')];
  for (const limit of limits)
    if (!/^\d+%?$/.test(limit.peek() ?? '0')) limit.refuse('must be a number or a percentage', 'Write 1, or 25%.');
  if (!pool.isMachinePool && limits[0]?.peek() === '0' && (limits[1]?.peek() ?? '0') === '0')
    update.refuse('cannot have both maxSurge and maxUnavailable at 0', 'Raise one of them.');
}

export function checkLayout({ version, controlPlane, workers }: Layout): void {
  checkVersion(version);
  checkControlPlane(controlPlane);
  workers.forEach(checkWorkers);
  for (const { config } of [controlPlane, ...workers]) checkConfig(config);
}
