import { claimFindings } from '../../guest/images.ts';
import { notFound } from '../../guest/names.ts';
import type { Finding } from '../../model/finding.ts';
import type { Group } from '../../spec/schema.ts';
import { contains } from '../../util/cidr.ts';
import { quoted } from '../../util/text.ts';
import { WITH_VOLUME_TYPES } from './api.ts';
import type { Cloud } from './cloud.ts';
import { choose, into } from './lookup.ts';
import { fault } from './names.ts';
import { VOLUME_TYPES } from './resources.ts';
import { volumeTypesOf } from './servers.ts';
import { fieldOf, type Kin, type Shape, subjectOf } from './shape.ts';
import type { Site } from './site.ts';

/** What kubeadm asks of a control plane. */
const LEAST = { cpus: 2, memoryMiB: 1700 };
/** Slipway's own two count against Nova's 50. */
const MOST_TAGS = 48;

/** Fields that Nova would refuse, or that could have no effect. */
export function* formFindings(kin: Kin): Generator<Finding> {
  const {
    tags = [],
    metadata = {},
    dataDisks = [],
    networks = [],
    diskGiB,
    diskType,
    placement,
    antiAffinity,
  } = kin.machine;
  const bad = (field: string, says: string, fix: string): Finding =>
    fault('FIELD_UNSUPPORTED', `${fieldOf(kin, field)} ${says}.`, fix, subjectOf(kin));
  const named = [...tags.map((tag) => ['tags', tag]), ...dataDisks.map(({ name = 'none' }) => ['dataDisks', name])];
  for (const [field = '', tag = ''] of named) {
    if (!/^[^,/]{1,60}$/.test(tag))
      yield bad(field, `has ${quoted(tag)}, which Nova refuses`, 'Use at most 60 characters, with no "," or "/".');
    else if (/^slipway-(id|cluster)=/.test(tag))
      yield bad(field, `has ${quoted(tag)}, which marks a cluster's servers`, 'Remove it.');
  }
  if (tags.length > MOST_TAGS) yield bad('tags', `has ${tags.length} tags`, `Keep at most ${MOST_TAGS}.`);
  for (const [key, value] of Object.entries(metadata)) {
    if (/^[-\w:. ]{1,255}$/.test(key) && value.length <= 255) continue;
    yield bad(
      'metadata',
      `has ${quoted(key)}, which Nova refuses`,
      'Use letters, digits and "-_:. " in a key, and at most 255 characters in a value.',
    );
  }
  if (diskType && !diskGiB) yield bad('diskType', 'is for a machine that boots from a volume', 'Set diskGiB too.');
  if (placement && antiAffinity && antiAffinity !== 'none')
    yield bad(
      'antiAffinity',
      'cannot go with placement, since a server is in one server group only',
      'Remove one of them.',
    );
  for (const [index, network] of networks.entries()) {
    for (const field of ['prefixLength', 'gateway', 'nameservers'] as const)
      if (network[field] !== undefined)
        yield bad(`networks[${index}].${field}`, 'is a setting of the subnet on OpenStack', 'Remove it.');
  }
}

/** Whether the flavor, the image and the networks go together. */
export function* fitFindings(
  kin: Kin,
  { flavor, image, links }: Shape,
  site: Site | undefined,
  group?: Group,
): Generator<Finding> {
  const { diskGiB, networks = [], securityGroups = [] } = kin.machine;
  const bad = (code: Uppercase<string>, message: string, fix: string): Finding =>
    fault(code, message, fix, subjectOf(kin));
  const [size, system] = [`The flavor ${quoted(flavor.name)} of ${kin.name}`, `the image ${quoted(image.name)}`];
  if (image.status !== 'active')
    yield bad('IMAGE_NOT_READY', `For ${kin.name}, ${system} is ${image.status}.`, 'Name one that is active.');
  if (group) yield* claimFindings({ group, groupName: kin.name }, { name: image.name, description: image.os_distro });
  if (kin.role === 'control-plane' && (flavor.vcpus < LEAST.cpus || flavor.ram < LEAST.memoryMiB)) {
    const message = `${size} has ${flavor.vcpus} CPU and ${flavor.ram} MiB, and a control plane needs ${LEAST.cpus} and ${LEAST.memoryMiB}.`;
    yield bad('FLAVOR_TOO_SMALL', message, 'Choose a larger one.');
  } else if (flavor.ram < image.min_ram)
    yield bad(
      'FLAVOR_TOO_SMALL',
      `${size} has ${flavor.ram} MiB, and ${system} needs ${image.min_ram}.`,
      'Choose a larger one.',
    );
  const least = Math.max(image.min_disk, Math.ceil((image.virtual_size ?? 0) / 2 ** 30), 1);
  if ((diskGiB ?? flavor.disk) < least) {
    const has = diskGiB
      ? `${fieldOf(kin, 'diskGiB')} is ${diskGiB}`
      : `${size} has ${flavor.disk ? `a disk of ${flavor.disk} GiB` : 'no disk'}`;
    yield bad(
      'DISK_TOO_SMALL',
      `${has}, and ${system} needs ${least} GiB.`,
      `Set ${fieldOf(kin, 'diskGiB')} to ${least} or more.`,
    );
  }
  for (const [index, link = site?.borrowed] of links.entries()) {
    const range = link?.subnet.cidr ?? site?.range;
    const ends = (networks[index]?.addresses ?? []).flatMap((span) => span.split('-'));
    const outside = range && ends.find((address) => !contains(range, address));
    if (outside)
      yield bad(
        'ADDRESS_POOL_INVALID',
        `${fieldOf(kin, `networks[${index}].addresses`)} has ${outside}, which is not in ${range}.`,
        'Correct it.',
      );
    if (index === 0 && securityGroups.length > 0 && link?.network.port_security_enabled === false)
      yield bad(
        'FIELD_UNSUPPORTED',
        `${fieldOf(kin, 'securityGroups')} cannot work on a network without port security.`,
        'Remove it.',
      );
  }
}

export async function volumeFindings(cloud: Cloud, kin: Kin): Promise<Finding[]> {
  const { api, signal } = cloud;
  const { diskGiB, dataDisks } = kin.machine;
  if (!diskGiB && !dataDisks?.length) return [];
  if (!(await api.has('block-storage', signal))) {
    const message = `${fieldOf(kin, diskGiB ? 'diskGiB' : 'dataDisks')} needs volumes, and the cloud has no Cinder in this region.`;
    return [fault('SERVICE_MISSING', message, 'Remove it.', subjectOf(kin))];
  }
  const wanted = new Set(volumeTypesOf(kin.machine));
  if (wanted.size === 0) return [];
  await api.send(
    { service: 'compute', path: 'limits', microversion: WITH_VOLUME_TYPES, purpose: 'take volume types' },
    signal,
  );
  const findings: Finding[] = [];
  for (const name of wanted) {
    const naming = {
      name,
      field: fieldOf(kin, name === kin.machine.diskType ? 'diskType' : 'dataDisks'),
      subject: subjectOf(kin),
    };
    await api
      .list(VOLUME_TYPES, {}, signal)
      .then((types) => choose(types, VOLUME_TYPES.noun, naming))
      .catch(into(findings));
  }
  return findings;
}

export async function zoneFindings({ api, signal }: Cloud, kin: Kin, zones: readonly string[]): Promise<Finding[]> {
  if (zones.length === 0) return [];
  const reply = await api.send({ service: 'compute', path: 'os-availability-zone', purpose: 'list the zones' }, signal);
  const all = reply.json<{ availabilityZoneInfo: { zoneName: string; zoneState: { available: boolean } }[] }>();
  const candidates = all.availabilityZoneInfo
    .filter(({ zoneState }) => zoneState.available)
    .map(({ zoneName }) => zoneName);
  const field = fieldOf(kin, '').replace(/machine\.$/, 'zones');
  return zones
    .filter((name) => !candidates.includes(name))
    .map((name) =>
      notFound({ code: 'ZONE_NOT_FOUND', what: 'available zone', name, field, candidates, subject: subjectOf(kin) }),
    );
}
