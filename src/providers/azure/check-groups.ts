import { claimFindings } from '../../guest/images.ts';
import { notFound } from '../../guest/names.ts';
import { type Finding, groupSubject } from '../../model/finding.ts';
import type { MachineRequest } from '../provider.ts';
import type { Arm } from './arm.ts';
import { type Catalog, sizeNameOf } from './catalog.ts';
import { type Image, isImageName, type MissingImage } from './images.ts';
import { lastPart, type Layout, named, same } from './layout.ts';
import { error } from './settings.ts';
import type { Size } from './sizes.ts';
import { AVAILABILITY_SETS, resolve, SECURITY_GROUPS } from './vm-model.ts';

// Each check is given one machine that is to be made, which stands for its group.

export const imageNotFound = ({ groupName }: MachineRequest, { missing, name, candidates }: MissingImage): Finding => ({
  ...notFound({
    code: 'IMAGE_NOT_FOUND',
    what: missing,
    name,
    field: `machine.image of ${groupName}`,
    candidates,
    subject: groupSubject(groupName),
  }),
  ...(candidates.length === 0 && { fix: 'Check the name, and that the image is offered in this region.' }),
});

function* unfitSize(location: string, { role, group, groupName }: MachineRequest, size: Size): Generator<Finding> {
  const { machine, zones = [] } = group;
  const unfit = (says: string, fix: string, code: Finding['code'] = 'SIZE_UNSUITABLE'): Finding =>
    error(code, `${size.name}, the size of ${groupName}, ${says}.`, fix, groupSubject(groupName));
  if (size.barred) {
    const fix = 'Choose another size or region, or ask Azure support for access.';
    yield unfit(`is not offered to this subscription in ${location} (${size.barred})`, fix, 'SIZE_UNAVAILABLE');
    return;
  }
  for (const zone of zones.filter((each) => !size.zones.includes(each))) {
    const fix =
      size.zones.length > 0 ? `Use the zones ${size.zones.join(', ')}.` : 'Remove zones, or use another size.';
    yield unfit(`is not offered in zone ${zone} of ${location}`, fix, 'ZONE_UNAVAILABLE');
  }
  if (role === 'control-plane' && (size.cpus < 2 || size.memoryGiB < 2))
    yield unfit(`has ${size.cpus} vCPU and ${size.memoryGiB} GiB`, 'A control plane needs at least 2 of each.');
  const disks = machine.dataDisks ?? [];
  if (
    !size.premiumDisks &&
    [machine.diskType, ...disks.map(({ type }) => type)].some((type) => type?.startsWith('Premium'))
  )
    yield unfit('cannot have premium disks', 'Use StandardSSD_LRS, or a size with an "s" after its number.');
  if (disks.length > size.maxDataDisks) yield unfit(`takes ${size.maxDataDisks} data disks`, 'Use a larger size.');
  if ((machine.networks?.length ?? 1) > size.maxInterfaces)
    yield unfit(`takes ${size.maxInterfaces} network interfaces`, 'Use a larger size.');
  if (machine.spot && !size.spot) yield unfit('is not offered as a spot machine', 'Choose another size.');
}

export function checkSize(location: string, request: MachineRequest, sizes: readonly Size[]): Finding[] {
  const name = sizeNameOf(request.group);
  const size = named(sizes, name);
  if (size) return [...unfitSize(location, request, size)];
  const candidates = sizes.filter(({ barred }) => !barred).map((each) => each.name);
  const [field, subject] = [`machine.size of ${request.groupName}`, groupSubject(request.groupName)];
  return [
    notFound({ code: 'SIZE_NOT_FOUND', what: `VM size in ${location} called`, name, field, candidates, subject }),
  ];
}

function* unfitImage(
  { groupName }: MachineRequest,
  name: string,
  image: Image,
  size: Size | undefined,
): Generator<Finding> {
  const unfit = (says: string, fix: string): Finding =>
    error('IMAGE_UNSUITABLE', `${name}, the image of ${groupName}, ${says}.`, fix, groupSubject(groupName));
  const { system, state, generation, architecture } = image;
  if (same(system, 'Windows')) yield unfit('is of Windows', 'Use a Linux image.');
  if (same(state, 'Specialized')) yield unfit('is specialized, and so takes no user data', 'Use a generalized image.');
  if (!size) return;
  if (same(architecture, 'Arm64') !== size.arm)
    yield unfit(`is for ${architecture ?? 'x64'}, which ${size.name} is not`, 'Change the image or the size.');
  else if (generation && !size.generations.includes(generation))
    yield unfit(`is of generation ${generation}, which ${size.name} cannot boot`, 'Change the image or the size.');
}

export async function checkImage(catalog: Catalog, request: MachineRequest, signal: AbortSignal): Promise<Finding[]> {
  const name = await catalog.imageNameOf(request.group, signal);
  if (!isImageName(name)) return [];
  const [image, size] = await Promise.all([
    catalog.imageOf(request.group, signal),
    catalog.sizeOf(request.group, signal),
  ]);
  if ('missing' in image) return [imageNotFound(request, image)];
  const claim = { name: name.replace(/\/versions\/.*/i, '').replaceAll(':', ' ') };
  return [...unfitImage(request, name, image, size), ...claimFindings(request, claim)];
}

/** The user's own resources that the group names. */
export async function checkReferences(
  arm: Arm,
  layout: Layout,
  { group: { machine }, groupName }: MachineRequest,
  signal: AbortSignal,
): Promise<Finding[]> {
  const { identity, placement, securityGroups = [] } = machine;
  const ours = (name: string): boolean => layout.subnets.some((plan) => same(plan.securityGroup, name));
  const references: [field: string, id: string | undefined | false, apiVersion: string][] = [
    ['identity', identity?.startsWith('/subscriptions/') && identity, '2023-01-31'],
    ['placement', placement && resolve(layout, AVAILABILITY_SETS, placement), '2024-07-01'],
    [
      'securityGroups',
      securityGroups[0] && !ours(securityGroups[0]) && resolve(layout, SECURITY_GROUPS, securityGroups[0]),
      '2024-05-01',
    ],
  ];
  const findings = await Promise.all(
    references.map(async ([field, id, apiVersion]) => {
      if (
        !id ||
        (await arm.find(lastPart(id), signal, (sdk) => sdk.resources.resources.getById(id.slice(1), apiVersion)))
      )
        return [];
      const message = `There is no ${id}, which machine.${field} of ${groupName} names.`;
      return error('RESOURCE_NOT_FOUND', message, 'Make it first, or take it out.', groupSubject(groupName));
    }),
  );
  return findings.flat();
}
