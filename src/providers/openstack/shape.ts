import { type Finding, groupSubject, type Subject } from '../../model/finding.ts';
import type { Role } from '../../model/results.ts';
import type { Group } from '../../spec/schema.ts';
import type { Cloud } from './cloud.ts';
import { choose, find, findLink, into, type Link, mismatch, type Naming } from './lookup.ts';
import { type Flavor, FLAVORS, type Image, IMAGES, SECURITY_GROUPS, SERVER_GROUPS } from './resources.ts';
import { pathOf } from './site.ts';

/** Servers that are made alike: a group's, or the bastion. */
export interface Kin {
  readonly name: string;
  readonly role: Role | 'bastion';
  readonly machine: Group['machine'];
}

/** A group's `machine`, with its names looked up. */
export interface Shape {
  readonly flavor: Flavor;
  readonly image: Image;
  /** One for each interface. Nothing stands for the cluster's subnet. */
  readonly links: readonly (Link | undefined)[];
  readonly securityGroups: readonly string[];
  readonly placement: string | undefined;
}

export const subjectOf = ({ name }: Kin): Subject => groupSubject(name);

export const fieldOf = ({ name, role }: Kin, field: string): string =>
  role === 'bastion' ? `spec.provider.openstack.bastion.${field}` : `${pathOf({ name, role })}.machine.${field}`;

export function bastionOf({ settings, context }: Pick<Cloud, 'settings' | 'context'>): Kin | undefined {
  const { size, image, diskGiB, diskType, configDrive } = context.cluster.spec.controlPlane.machine;
  // A flavor may have no disk of its own, and a cloud no metadata service.
  const machine = { mounts: [], ports: [], size, image, diskGiB, diskType, configDrive, ...settings.bastion };
  return settings.bastion && { name: 'bastion', role: 'bastion', machine };
}

/** The policy of the server group that Slipway makes, if it makes one. */
export function policyOf({ role, machine }: Kin): string | undefined {
  const { placement, antiAffinity = role === 'control-plane' || role === 'etcd' ? 'preferred' : 'none' } = machine;
  return placement
    ? undefined
    : { none: undefined, preferred: 'soft-anti-affinity', required: 'anti-affinity' }[antiAffinity];
}

export const serverGroupName = ({ marks }: Cloud, kin: Kin): string => `${marks.unique}/${kin.name}/${policyOf(kin)}`;

/** Nothing if a name leads nowhere. Then `findings` has all such names. */
export async function shapeOf(cloud: Cloud, kin: Kin, findings: Finding[]): Promise<Shape | undefined> {
  const { api, signal } = cloud;
  const { machine } = kin;
  const subject = subjectOf(kin);
  const naming = (name: string, field: string): Naming => ({ name, field: fieldOf(kin, field), subject });
  const optional = (name: string | undefined, field: string): Naming | undefined =>
    name ? naming(name, field) : undefined;
  const required = (field: 'size' | 'image', noun: string): Naming => {
    const name = machine[field];
    if (name && !/^https?:\/\//.test(name)) return naming(name, field);
    const says = name ? 'is a URL, and Slipway uploads no image to OpenStack' : 'is not set';
    throw mismatch(
      'MACHINE_INCOMPLETE',
      `${fieldOf(kin, field)} ${says}.`,
      `Name one of \`openstack ${noun} list\`.`,
      subject,
    );
  };
  const problems: Finding[] = [];
  const attempt = <T>(look: () => Promise<T>): Promise<T | undefined> =>
    Promise.resolve().then(look).catch(into(problems));
  const { placement, securityGroups = [] } = machine;

  const [flavor, image, links, groups, group] = await Promise.all([
    attempt(async () => choose(await api.list(FLAVORS, {}, signal), 'flavor', required('size', 'flavor'))),
    attempt(() => find(cloud, IMAGES, required('image', 'image'))),
    Promise.all(
      (machine.networks?.length ? machine.networks : [{}]).map(({ name, subnet }, index) => {
        const names = {
          network: optional(name, `networks[${index}].name`),
          subnet: optional(subnet, `networks[${index}].subnet`),
        };
        return attempt(() => findLink(cloud, names));
      }),
    ),
    Promise.all(
      securityGroups.map((name) => attempt(() => find(cloud, SECURITY_GROUPS, naming(name, 'securityGroups')))),
    ),
    placement
      ? attempt(async () =>
          choose(await api.list(SERVER_GROUPS, {}, signal), 'server group', naming(placement, 'placement')),
        )
      : undefined,
  ]);
  findings.push(...problems.toSorted((a, b) => a.message.localeCompare(b.message)));
  if (!flavor || !image || problems.length > 0) return undefined;
  return { flavor, image, links, securityGroups: groups.flatMap((each) => each?.id ?? []), placement: group?.id };
}
