import { isAddress } from '../../util/cidr.ts';
import { conform } from '../conform.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { readInventory } from './hardware.ts';
import { familyOf, hostOs, refuseMixedFamilies } from './host-os.ts';
import {
  block,
  machineConfigs,
  type MachineSettings,
  type Reading,
  type ReadPlatform,
  type SourceGroup,
} from './platform.ts';
import { checkUrl, required } from './rules.ts';
import { TINKERBELL_DATACENTER } from './shapes.ts';
import { readTemplate } from './template.ts';

const STACK = [
  'tinkerbellIP',
  'loadBalancerInterface',
  'tinkerbellCertURL',
  'tinkerbellGRPCAuth',
  'tinkerbellPBnJGRPCAuth',
  'tinkerbellHegelURL',
];

export const readTinkerbell: ReadPlatform = (reading, datacenter, groups) => {
  conform(datacenter, TINKERBELL_DATACENTER);
  const spec = datacenter.get('spec');
  const controlPlane = reading.spec.get('controlPlaneConfiguration');
  const host = controlPlane.at('endpoint.host');
  checkDatacenter(reading, spec, host);
  const configs = machineConfigs(reading, groups, 'TinkerbellMachineConfig');
  refuseMixedFamilies(configs.map(([, config]) => config));
  checkRollouts(configs);
  const inventory = readInventory(reading, configs);

  const machineOf = (group: SourceGroup, config: Field): MachineSettings => {
    required(config.get('osFamily'), 'Write ubuntu or redhat.');
    const { selector, disks } = inventory.choices.get(group) ?? { disks: [] };
    const template = readTemplate(reading, config.get('templateRef'), disks);
    const own = imageOf(reading, group, config, spec);
    if (template.image && own.filled && own.peek() !== template.image.peek()) {
      own.lose('minor', "the template's IMG_URL takes its place, as in EKS Anywhere", 'Make the two the same.');
    }
    const settings = hostOs(config, group);
    return {
      ...settings,
      machine: config.as({ image: withoutLogin(reading, template.image ?? own), selector }),
      files: [...(settings.files ?? []), ...template.files],
    };
  };
  const isOwnBalancer = controlPlane.get('skipLoadBalancerDeployment').boolean();
  return {
    provider: {
      metal: spec.as({ ...inventory.provider, boot: spec.get('isoBoot').boolean() ? { method: 'iso' } : undefined }),
    },
    endpoint: host.as({ host, type: isOwnBalancer ? 'external' : undefined }),
    machines: new Map(configs.map(([group, config]) => [group, machineOf(group, config)])),
  };
};

function checkDatacenter(reading: Reading, spec: Field, host: Field): void {
  const [stack, iso] = [spec.get('tinkerbellIP'), spec.get('hookIsoURL')];
  const address = required(stack, 'Write an unused IP address.');
  if (address !== undefined && !isAddress(address)) stack.refuse('is not an IP address', 'Write an unused one.');
  else if (address !== undefined && address === host.peek()) {
    stack.refuse("is the same as the control plane's endpoint", 'Give each an unused address of its own.');
  }
  for (const key of ['osImageURL', 'hookImagesURLPath', 'hookIsoURL']) checkUrl(spec.get(key));
  if (iso.filled && !spec.get('isoBoot').boolean())
    iso.refuse('can be set only with isoBoot: true', 'Set that, or remove it.');
  else if (iso.filled && !iso.peek()?.endsWith('.iso'))
    iso.refuse('does not end in .iso', 'Write the URL of an ISO image.');
  const version = reading.spec.get('kubernetesVersion');
  if (version.peek() === '1.20')
    version.refuse('is 1.20, which is not supported on bare metal', 'Use a later version.');

  spec.get('skipLoadBalancerDeployment').settle();
  for (const key of STACK) spec.get(key).lose('minor', 'no Tinkerbell stack runs in the cluster', 'Nothing is needed.');
  for (const key of ['hookImagesURLPath', 'hookIsoURL']) {
    spec.get(key).lose('minor', 'Slipway does not boot HookOS', 'Nothing is needed.');
  }
}

function checkRollouts(configs: readonly [SourceGroup, Field][]): void {
  const typeOf = ({ field }: SourceGroup): Field => field.at('upgradeRolloutStrategy.type');
  const isInPlace = (group: SourceGroup): boolean => typeOf(group).peek() === 'InPlace';
  const [controlPlane] = configs.find(([{ role }]) => role === 'control-plane') ?? [];
  for (const [group, config] of configs.filter(([{ role }]) => role !== 'etcd')) {
    if (controlPlane && isInPlace(group) !== isInPlace(controlPlane)) {
      typeOf(group).refuse("differs from the control plane's type", 'On bare metal, give all groups one type.');
    }
    if (!isInPlace(group)) continue;
    if (familyOf(config) === 'bottlerocket')
      typeOf(group).refuse('cannot be InPlace on Bottlerocket', 'Use RollingUpdate.');
    const autoscaling = group.field.get('autoscalingConfiguration');
    if (autoscaling.present) autoscaling.refuse('is not supported with InPlace upgrades', 'Remove one of the two.');
  }
}

function imageOf(reading: Reading, group: SourceGroup, config: Field, datacenter: Field): Field {
  const [own, shared] = [config.get('osImageURL'), datacenter.get('osImageURL')];
  const version = group.field.get('kubernetesVersion').or(reading.spec.get('kubernetesVersion')).peek() ?? '';
  const image = own.or(shared).settle();
  const family = config.get('osFamily').filled ? familyOf(config) : undefined;
  const squeezed = (text: string): string => text.replace(/[-._]/g, '');
  checkUrl(own);
  if (own.filled && shared.filled)
    own.refuse('is set on the datacenter too', 'Set it there, or on every machine config.');
  if (family === 'bottlerocket' && Number(version.split('.')[1]) >= 29) {
    config
      .get('osFamily')
      .refuse('is bottlerocket, which bare metal supports only up to Kubernetes 1.28', 'Use ubuntu or redhat.');
  }
  // Both rules came with later releases, whose images hold Kubernetes. Earlier files lack them, and Slipway's need not.
  if (!image.filled && family && family !== 'bottlerocket' && !config.at('templateRef.name').filled) {
    block(
      reading,
      'SOURCE_INCOMPLETE',
      own,
      `is missing, and ${family} has no default image`,
      'Write the URL of a disk image.',
    );
  } else if (image.filled && !squeezed(image.peek() ?? '').includes(squeezed(version))) {
    image.note(
      `does not have the Kubernetes version ${version} in it, which EKS Anywhere asks for`,
      'Nothing is needed: Slipway installs Kubernetes itself.',
    );
  }
  return image;
}

function withoutLogin(reading: Reading, image: Field): Draft {
  if (!/^\w+:\/\/[^/]*@|[?&][-\w]*(sig|signature|token)=/i.test(image.peek() ?? '')) return image;
  block(
    reading,
    'CREDENTIAL_IN_FILE',
    image.settle(),
    'has a credential in it, which a spec may not hold',
    'Serve the image without one.',
  );
  return undefined;
}
