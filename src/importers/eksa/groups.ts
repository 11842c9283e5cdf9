import { isLabelKey, labelValue } from '../../spec/schema/fields.ts';
import { minorOf } from '../../spec/versions.ts';
import { type Draft, unlessEmpty } from '../draft.ts';
import type { Field } from '../field.ts';
import { nameThatFits } from '../lift.ts';
import { kubeletConfig } from './kubelet.ts';
import type { MachineSettings, Reading, SourceGroup } from './platform.ts';
import { integerOrZero, loseSlip, oneOf, required } from './rules.ts';

/** The control plane, external etcd if there is any, and the worker groups, with their sizes checked. */
export function sourceGroups(reading: Reading): SourceGroup[] {
  const { spec, provider } = reading;
  const [controlPlane, etcd] = [spec.get('controlPlaneConfiguration'), spec.get('externalEtcdConfiguration')];
  if (etcd.present && provider === 'tinkerbell') {
    etcd.refuse('asks for external etcd, which is unsupported on Tinkerbell', 'Remove it.');
  }
  const workers = spec.get('workerNodeGroupConfigurations').items();
  checkWorkers(reading, workers);
  return [
    {
      role: 'control-plane',
      field: controlPlane,
      count: serverCount(controlPlane, etcd.present ? undefined : 'stacked'),
    },
    ...(etcd.present ? [{ role: 'etcd', field: etcd, count: serverCount(etcd, 'external') } as const] : []),
    ...workers.map((field) => ({ role: 'worker', field, count: workerCount(field) }) as const),
  ];
}

function serverCount(group: Field, etcd: 'stacked' | 'external' | undefined): number {
  const field = group.get('count');
  const count = integerOrZero(field) ?? 1;
  if (count < 1) field.refuse('must be positive', 'Use 1, 3 or 5.');
  else if (etcd && count % 2 === 0) {
    field.refuse(
      `is ${count}, but cannot be an even number with ${etcd} etcd`,
      `Use an odd one: ${count - 1} or ${count + 1}.`,
    );
  }
  return count;
}

function workerCount(group: Field): number {
  const [field, autoscaling] = [group.get('count'), group.get('autoscalingConfiguration')];
  const [least = 0, most = 0] = ['minCount', 'maxCount'].map((key) => integerOrZero(autoscaling.get(key)));
  const count = field.integer() ?? (autoscaling.present ? least : 1);
  if (!autoscaling.present) {
    if (count < 0) field.refuse('must be zero or greater', 'Write the number of machines.');
  } else if (least < 0) autoscaling.get('minCount').refuse('cannot be negative', 'Write 0 or more.');
  else if (least > most)
    autoscaling.get('minCount').refuse('must be no greater than maxCount', 'Lower it, or raise maxCount.');
  else if (count < least || count > most) {
    field.refuse(`must lie between minCount and maxCount (${least} to ${most})`, 'Correct it, or leave it out.');
  } else if (least < most) {
    autoscaling.lose(
      'shape',
      `Slipway has no autoscaler, so the group keeps its size of ${count}`,
      'Set count to the size that you need.',
    );
  }
  return count;
}

const nameOf = (group: Field): string | undefined =>
  group.get('name').text() ?? (group.path.at(-1) === 0 ? 'md-0' : undefined);

function checkWorkers({ spec, provider, managedBy }: Reading, workers: readonly Field[]): void {
  const list = spec.get('workerNodeGroupConfigurations');
  const names = workers.map(nameOf);
  for (const [index, group] of workers.entries()) {
    if (names[index] === undefined) required(group.get('name'), 'Name it. Only the first group has a default, md-0.');
    else if (names.indexOf(names[index]) < index)
      group.get('name').refuse('must be unique', 'Give each group its own name.');
  }
  const repels = (group: Field): boolean =>
    group
      .get('taints')
      .items()
      .some((taint) => /^No(Schedule|Execute)$/.test(taint.get('effect').peek() ?? ''));
  if (workers.length > 0 && !managedBy && workers.every(repels)) {
    list.refuse(
      'must have at least one group without NoSchedule and NoExecute taints',
      'Add such a group, or take the taints off one.',
    );
  }
  if (workers.length > 0) return;
  const taints = spec.at('controlPlaneConfiguration.taints');
  if (provider !== 'tinkerbell')
    list.refuse('cannot be empty: only bare metal may have no worker node groups', 'Add a group.');
  else if (taints.filled)
    taints.refuse('cannot be set when there is no worker node', 'Remove them, or add a worker group.');
  else if (minorOf(spec.get('kubernetesVersion').peek() ?? '') <= 21) {
    list.refuse('cannot be empty for Kubernetes 1.21 and earlier', 'Add a group, or use a later version.');
  }
}

function labelsOf(labels: Field): Draft {
  for (const [key, field] of labels.entries()) {
    if (isLabelKey(key) && labelValue.safeParse(field.peek() ?? '').success) continue;
    const fix =
      'Use up to 63 letters, digits, "-", "_" and "." in key and value, with an optional DNS prefix on the key.';
    field.refuse('is not a valid label', fix);
  }
  return labels.as(unlessEmpty(labels.textMap()));
}

function taintOf(taint: Field): Draft {
  taint.get('timeAdded').settle();
  required(taint.get('key'));
  required(taint.get('effect'));
  const effect = oneOf(taint.get('effect'), ['NoSchedule', 'PreferNoSchedule', 'NoExecute']);
  return taint.as({ key: taint.get('key'), value: taint.get('value'), effect });
}

function rolloutOf({ provider, spec }: Reading, { role, field: group }: SourceGroup): Draft {
  const field = group.get('upgradeRolloutStrategy');
  if (!field.present) return undefined;
  const [type, limits] = [field.get('type'), field.get('rollingUpdate')];
  required(type, 'Write RollingUpdate or InPlace.');
  const strategy = oneOf(type, ['RollingUpdate', 'InPlace']);
  if (strategy === 'InPlace') {
    if (limits.present) limits.refuse('must be left out when the type is InPlace', 'Remove it.');
    if (provider === 'docker') type.refuse('cannot be InPlace on Docker', 'Remove upgradeRolloutStrategy.');
    else if (provider === 'vsphere' && role !== 'worker' && spec.get('externalEtcdConfiguration').present) {
      type.refuse('can be InPlace only with stacked etcd', 'Use RollingUpdate.');
    }
    return field.as({ strategy: 'in-place' });
  }
  if (!strategy) return undefined;
  const [maxSurge = 1, maxUnavailable = 1] = ['maxSurge', 'maxUnavailable'].map((key) =>
    integerOrZero(limits.get(key)),
  );
  if (role !== 'worker') {
    loseSlip(limits.get('maxUnavailable'), 'Remove it: control planes change one at a time.');
    if (maxSurge < 0 || maxSurge > 1) limits.get('maxSurge').refuse('must be 0 or 1 for the control plane', 'Write 1.');
    return field.as({ strategy: 'replace', ...(limits.present && { maxSurge, maxUnavailable: 1 - maxSurge }) });
  }
  if (!limits.present)
    limits.refuse('is required when the type is RollingUpdate', 'Write {maxSurge: 1, maxUnavailable: 0}.');
  else if (maxSurge < 0 || maxUnavailable < 0) limits.refuse('cannot have a negative value', 'Write 0 or more.');
  else if (maxSurge + maxUnavailable === 0)
    limits.refuse('cannot have both maxSurge and maxUnavailable at 0', 'Raise one of them.');
  return field.as({ strategy: 'replace', maxSurge, maxUnavailable });
}

function workerName({ spec }: Reading, group: Field): Draft {
  const [version, field] = [group.get('kubernetesVersion'), group.get('name')];
  if ((version.text() ?? spec.get('kubernetesVersion').peek()) !== spec.get('kubernetesVersion').peek()) {
    version.lose('shape', "every group runs the cluster's version", 'Remove it, once the group may be upgraded.');
  }
  const name = nameOf(group) ?? '';
  const fitted = nameThatFits(name, 63);
  if (fitted !== name) field.note(`becomes "${fitted}", since it is part of the machines' names`, 'Write that name.');
  return field.as(fitted);
}

export function groupOf(reading: Reading, group: SourceGroup, settings: MachineSettings = {}): Draft {
  const { role, field, count } = group;
  const isAlone = role === 'control-plane' && !reading.spec.get('workerNodeGroupConfigurations').filled;
  const config = unlessEmpty({ ...settings.kubelet, ...kubeletConfig(field.get('kubeletConfiguration')) });
  field
    .get('machineHealthCheck')
    .lose('minor', 'all groups share one setting for repairs', 'Use spec.machineHealthCheck.');
  return field.as({
    name: role === 'worker' ? workerName(reading, field) : undefined,
    count: field.get('count').as(count),
    ...settings,
    labels: labelsOf(field.get('labels')),
    taints: isAlone ? [] : unlessEmpty(field.get('taints').items().map(taintOf)),
    kubelet: config && { config },
    rollout: rolloutOf(reading, group),
  });
}
