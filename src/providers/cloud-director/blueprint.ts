import { notFound } from '../../guest/names.ts';
import { refuseOnErrors, SlipwayError } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import type { Group } from '../../spec/schema.ts';
import type { QueryRecord } from './api.ts';
import { type Directory, type OrgNetwork, type Policy, spansOf } from './directory.ts';
import { failure, fault } from './settings.ts';
import { all, attribute, type Element, first, numberAt } from './xml.ts';

export type MachineSpec = Group['machine'];
type NetworkSpec = NonNullable<MachineSpec['networks']>[number];

export interface Size {
  readonly cpus: number;
  readonly coresPerSocket: number;
  readonly memoryMiB: number;
  readonly diskMiB: number;
}

export interface Nic {
  readonly network: OrgNetwork;
  readonly mode: 'MANUAL' | 'POOL' | 'DHCP';
  readonly spec: NetworkSpec;
}

/** A group's `machine`, with its names looked up. */
export interface Blueprint {
  /** Left out while the image is still to be imported. */
  readonly template: Template | undefined;
  readonly size: Size;
  readonly sizing: Policy | undefined;
  readonly placement: Policy | undefined;
  readonly profile: QueryRecord | undefined;
  readonly nics: readonly Nic[];
}

export interface Template {
  readonly record: QueryRecord;
  readonly vmHref: string;
  readonly size: Size;
}

/** What kubeadm and its images need, for a template that has less. */
const LEAST: Size = { cpus: 2, coresPerSocket: 1, memoryMiB: 2048, diskMiB: 20 * 1024 };
const IMPORTED: Size = { ...LEAST, memoryMiB: 4096 };

export const isImported = ({ image }: MachineSpec): boolean => !image || /^https?:\/\//i.test(image);

export const sizeIn = (spec: Element | undefined): Size => ({
  cpus: numberAt(spec, 'NumCpus'),
  coresPerSocket: numberAt(spec, 'NumCoresPerSocket'),
  memoryMiB: numberAt(spec, 'MemoryResourceMb/Configured'),
  diskMiB: numberAt(spec, 'DiskSection/DiskSettings/SizeMb'),
});

/** The findings of all that fail. Anything but a SlipwayError is thrown. */
export async function findingsOf(...lookups: Promise<unknown>[]): Promise<Finding[]> {
  return (await Promise.allSettled(lookups)).flatMap((result) => {
    if (result.status === 'fulfilled') return [];
    if (result.reason instanceof SlipwayError && !result.reason.transient) return result.reason.findings;
    throw result.reason;
  });
}

export function named<T extends { readonly name?: string | undefined }>(
  items: readonly T[],
  missing: Omit<Parameters<typeof notFound>[0], 'candidates'>,
): T {
  const found = items.find(({ name }) => name === missing.name);
  if (found) return found;
  throw failure(notFound({ ...missing, candidates: items.map(({ name }) => name ?? '') }));
}

export const profileNamed = async (
  directory: Directory,
  name: string,
  field: string,
  signal: AbortSignal,
): Promise<QueryRecord> =>
  named(
    (await directory.profiles(signal)).filter(({ isEnabled }) => isEnabled !== 'false'),
    { code: 'STORAGE_POLICY_NOT_FOUND', what: 'storage policy', name, field },
  );

/** CSE keeps a native template as NAME_revN, and its specs give NAME. */
function newestRevision(records: readonly QueryRecord[], name: string): string | undefined {
  const revisions = records.map((each) => each.name ?? '').filter((each) => each.replace(/_rev\d+$/, '') === name);
  return revisions.toSorted((a, b) => a.localeCompare(b, 'en', { numeric: true })).at(-1);
}

async function templateNamed(
  directory: Directory,
  name: string,
  catalog: string | undefined,
  owner: string,
  signal: AbortSignal,
): Promise<Template> {
  const inCatalog = (records: QueryRecord[]): QueryRecord[] =>
    records.filter(({ catalogName }) => catalogName && (!catalog || catalogName === catalog));
  const exact = inCatalog(await directory.templates(signal, name));
  const records = exact.length > 0 ? exact : inCatalog(await directory.templates(signal));
  const missing = { code: 'IMAGE_NOT_FOUND', what: 'template', field: `machine.image of ${owner}` } as const;
  const record = named(records, { ...missing, name: newestRevision(records, name) ?? name });
  const holders = records.filter((each) => each.name === record.name).map(({ catalogName }) => catalogName);
  if (holders.length > 1) {
    const message = `The template "${name}" of ${owner} is in several catalogs: ${holders.join(', ')}.`;
    throw failure(fault('IMAGE_AMBIGUOUS', message, 'Name one in machine.catalog.'));
  }
  const vms = all(await directory.document(record.href ?? '', signal), 'Children/Vm');
  if (vms.length !== 1) {
    const message = `The template "${name}" of ${owner} holds ${vms.length} VMs, and not one.`;
    throw failure(fault('IMAGE_UNUSABLE', message, 'Wait until its upload has ended, or name another.'));
  }
  const spec = first(vms[0], 'VmSpecSection');
  const { numberOfCpus = 0, memoryAllocationMB = 0 } = record;
  const size = spec
    ? sizeIn(spec)
    : { cpus: Number(numberOfCpus), coresPerSocket: 1, memoryMiB: Number(memoryAllocationMB), diskMiB: 0 };
  return { record, vmHref: attribute(vms[0], 'href'), size };
}

function sizeFor(
  machine: MachineSpec,
  owner: string,
  template: Template | undefined,
  policy: Policy | undefined,
): Size {
  const conflict = (message: string, fix: string): never => {
    throw failure(fault('MACHINE_SIZE_INVALID', message, fix, { kind: 'Group', name: owner }));
  };
  const least = isImported(machine) ? IMPORTED : LEAST;
  const own = (key: keyof Size): number => Math.max(template?.size[key] ?? 0, least[key]);
  const settle = (
    key: 'cpus' | 'coresPerSocket' | 'memoryMiB',
    fixed: number | null | undefined,
  ): number | undefined => {
    if (fixed && (machine[key] ?? fixed) !== fixed)
      conflict(
        `machine.${key} of ${owner} is ${machine[key]}, and the sizing policy "${policy?.name}" fixes it at ${fixed}.`,
        'Remove one of the two.',
      );
    return fixed ?? machine[key];
  };
  const cpus = settle('cpus', policy?.cpuCount) ?? own('cpus');
  const coresPerSocket =
    settle('coresPerSocket', policy?.coresPerSocket) ??
    (cpus % own('coresPerSocket') === 0 ? own('coresPerSocket') : 1);
  if (cpus % coresPerSocket !== 0)
    conflict(
      `The ${cpus} CPUs of ${owner} cannot be split into sockets of ${coresPerSocket}.`,
      'Correct machine.coresPerSocket.',
    );
  const diskMiB = machine.diskGiB ? machine.diskGiB * 1024 : own('diskMiB');
  if (template && diskMiB < template.size.diskMiB) {
    const message = `machine.diskGiB of ${owner} is ${machine.diskGiB}, and a disk cannot be smaller than the template's.`;
    conflict(message, `Ask for at least ${Math.ceil(template.size.diskMiB / 1024)}, or leave it out.`);
  }
  return { cpus, coresPerSocket, memoryMiB: settle('memoryMiB', policy?.memory) ?? own('memoryMiB'), diskMiB };
}

async function nicFor(directory: Directory, spec: NetworkSpec, owner: string, signal: AbortSignal): Promise<Nic> {
  const field = `machine.networks of ${owner}`;
  if (spec.subnet)
    throw failure(
      fault('PROVIDER_MISMATCH', `${field} has a subnet, and Cloud Director's have no names.`, 'Remove it.'),
    );
  const network = await (spec.name ? directory.network(spec.name, field, signal) : directory.defaultNetwork(signal));
  const pooled = network.subnets.values.some((subnet) => spansOf(subnet).length > 0);
  const mode = spec.addresses?.length ? 'MANUAL' : pooled ? 'POOL' : 'DHCP';
  if (mode === 'DHCP' && (spec.gateway || spec.prefixLength)) {
    const message = `${field} sets a gateway or prefixLength, but on "${network.name}" those come from DHCP.`;
    throw failure(fault('ADDRESS_POOL_INVALID', message, 'Remove them, or give addresses too.'));
  }
  return { network, mode, spec };
}

const nicsFor = (directory: Directory, { networks }: MachineSpec, owner: string, signal: AbortSignal): Promise<Nic>[] =>
  (networks?.length ? networks : [{}]).map((spec) => nicFor(directory, spec, owner, signal));

export interface Wish {
  readonly machine: MachineSpec;
  /** The group, for messages. */
  readonly owner: string;
  /** The name of a placement policy. */
  readonly zone?: string | undefined;
  /** The name under which the image has been imported. */
  readonly imported?: string | undefined;
}

/** Throws one error with a finding for each name that is wrong. */
export async function blueprintFor(directory: Directory, wish: Wish, signal: AbortSignal): Promise<Blueprint> {
  const { machine, owner, zone } = wish;
  const field = (name: string): string => `machine.${name} of ${owner}`;
  const policy = async (name: string | undefined, sizing: boolean, where: string): Promise<Policy | undefined> => {
    if (!name) return undefined;
    const policies = (await directory.policies(signal)).filter(({ isSizingOnly }) => isSizingOnly === sizing);
    const kind = sizing
      ? ({ code: 'SIZING_POLICY_NOT_FOUND', what: 'sizing policy' } as const)
      : ({ code: 'PLACEMENT_POLICY_NOT_FOUND', what: 'placement policy' } as const);
    return named(policies, { ...kind, name, field: where });
  };
  const image = isImported(machine) ? wish.imported : machine.image;
  const catalog = directory
    .records('catalog', signal)
    .then(
      (records) =>
        machine.catalog &&
        named(records, { code: 'CATALOG_NOT_FOUND', what: 'catalog', name: machine.catalog, field: field('catalog') })
          .name,
    );
  const nics = nicsFor(directory, machine, owner, signal);
  const lookups = [
    // With a wrong catalog, the template is still looked for in all of them.
    catalog
      .catch(() => undefined)
      .then((within) => (image ? templateNamed(directory, image, within, owner, signal) : undefined)),
    policy(machine.size, true, field('size')),
    policy(zone ?? machine.placement, false, zone ? `zones of ${owner}` : field('placement')),
    machine.diskType
      ? profileNamed(directory, machine.diskType, field('diskType'), signal)
      : directory.profiles(signal).then((records) => records.find((each) => each.isDefaultStorageProfile === 'true')),
  ] as const;
  refuseOnErrors(await findingsOf(catalog, ...lookups, ...nics));
  const [template, sizing, placement, profile] = await Promise.all(lookups);
  return {
    template,
    sizing,
    placement,
    profile,
    nics: await Promise.all(nics),
    size: sizeFor(machine, owner, template, sizing),
  };
}
