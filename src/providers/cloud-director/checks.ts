import { addressFindings, addressesIn, endpointFindings } from '../../guest/addresses.ts';
import { claimFindings } from '../../guest/images.ts';
import { nearMatch } from '../../guest/names.ts';
import { madeRequests } from '../../guest/requests.ts';
import { findingOf, refuseOnErrors } from '../../model/error.ts';
import { type Finding, isError } from '../../model/finding.ts';
import { floatingAddress } from '../../node/system/needs.ts';
import type { Group } from '../../spec/schema.ts';
import { contains, familyOf } from '../../util/cidr.ts';
import { accountFindings, placeFindings } from './account.ts';
import { addonFindings } from './addons.ts';
import { type Blueprint, blueprintFor, findingsOf, isImported, type MachineSpec, profileNamed } from './blueprint.ts';
import { chooseAddresses, recalledChoices } from './choices.ts';
import { cidrOf, Directory, spansOf } from './directory.ts';
import { Edge, noEngines } from './edge.ts';
import { spanHolds } from './floating.ts';
import { needsGateway } from './front.ts';
import { NFS_GROUP, nfsMachine, nfsNames } from './nfs.ts';
import { quotaFindings } from './quota.ts';
import { fault, FIELD, placeOf, settingsOf, SUBJECT } from './settings.ts';
import type { Site } from './site.ts';
import { catalogFor } from './upload.ts';
import { type FoundVApp, VApp, vmsIn } from './vapp.ts';
import { attribute } from './xml.ts';

/** Machines of one kind that are still to be made. */
interface Batch {
  readonly owner: string;
  readonly machine: MachineSpec;
  readonly group?: Group;
  readonly names: string[];
}

function batchesOf({ context }: Site, existing: readonly string[]): Batch[] {
  const batches = new Map<string, Batch>();
  for (const { name, groupName: owner, group, identity, leaving } of madeRequests(context)) {
    if (identity || leaving) continue;
    const batch = batches.get(owner) ?? { owner, machine: group.machine, group, names: [] };
    batches.set(owner, batch);
    batch.names.push(name);
  }
  const names = nfsNames(context).filter((name) => !existing.includes(name));
  return [
    ...batches.values(),
    ...(names.length > 0 ? [{ owner: NFS_GROUP, machine: nfsMachine(context), names }] : []),
  ];
}

function* fieldFindings({ owner, machine, group }: Batch): Generator<Finding> {
  const refuse = (says: string, fix: string): Finding =>
    fault('PROVIDER_MISMATCH', says, fix, { kind: 'Group', name: owner });
  if (Boolean(machine.image && isImported(machine)) !== Boolean(machine.imageChecksum))
    yield refuse(
      `machine.imageChecksum of ${owner} goes with an image that is a URL, and each needs the other.`,
      'Give both, or name a template.',
    );
  if (machine.placement && group?.zones?.length)
    yield refuse(
      `${owner} has machine.placement and zones, and a VM takes one placement policy.`,
      'Remove one of the two.',
    );
  if (Object.keys(machine.metadata ?? {}).some((key) => key.startsWith('slipway.')))
    yield refuse(
      `machine.metadata of ${owner} has a key that begins with "slipway.", as Slipway's own do.`,
      'Use another key.',
    );
}

async function addressingFindings(
  site: Site,
  { owner }: Batch,
  { nics }: Blueprint,
  signal: AbortSignal,
): Promise<Finding[]> {
  const subject = { kind: 'Group', name: owner };
  const findings: Finding[] = [];
  if (nics[0]?.mode === 'DHCP' && (await new Edge(site).front(signal)).forwardsSsh) {
    const message = `${owner} gets its addresses from DHCP, so no port of the gateway can be forwarded to it.`;
    findings.push(
      fault(
        'ADDRESS_POOL_INVALID',
        message,
        'Give the network a static pool or the group addresses, or use ssh.jump.',
        subject,
      ),
    );
  }
  for (const { network, spec } of nics) {
    const ends = (spec.addresses ?? []).flatMap((span) => span.split('-'));
    const stray = ends.find((address) => !network.subnets.values.some((subnet) => contains(cidrOf(subnet), address)));
    if (stray) {
      const message = `machine.networks of ${owner} has the address ${stray}, which is not on "${network.name}".`;
      findings.push(
        fault(
          'ADDRESS_POOL_INVALID',
          message,
          `Use addresses of ${network.subnets.values.map(cidrOf).join(' or ')}.`,
          subject,
        ),
      );
    }
    if (stray || ends.length === 0) continue;
    const own = new Set(site.context.requests().map(({ name }) => name));
    const offered = new Set(
      (spec.addresses ?? []).filter((span) => familyOf(span) === 'ipv4').flatMap((span) => [...addressesIn(span)]),
    );
    const held = (await site.directory.allocations(network, signal)).filter(
      (each) => offered.has(each.ipAddress) && !own.has(each.entityName ?? ''),
    );
    if (held.length === 0) continue;
    const message = `machine.networks of ${owner} has addresses that others hold: ${held.map((each) => `${each.ipAddress} (${each.entityName})`).join(', ')}.`;
    findings.push(fault('ADDRESS_IN_USE', message, 'Take them out of the list.', subject));
  }
  return findings;
}

/** Throws what is wrong with the batch's names. */
async function checkBatch(
  site: Site,
  batch: Batch,
  signal: AbortSignal,
): Promise<{ blueprint: Blueprint; findings: Finding[] }> {
  const { owner, machine, group } = batch;
  const zones = group?.zones?.length ? group.zones : [undefined];
  const blueprints = zones.map((zone) => blueprintFor(site.directory, { machine, owner, zone }, signal));
  refuseOnErrors(
    await findingsOf(...blueprints, ...(isImported(machine) ? [catalogFor(site, machine, owner, signal)] : [])),
  );
  const blueprint = await Promise.any(blueprints);
  const { name, description } = blueprint.template?.record ?? {};
  const claims = group && name ? claimFindings({ group, groupName: owner }, { name, description }) : [];
  return { blueprint, findings: [...claims, ...(await addressingFindings(site, batch, blueprint, signal))] };
}

async function frontFindings(site: Site, signal: AbortSignal): Promise<Finding[]> {
  const { context, directory } = site;
  const { spec } = context.cluster;
  const edge = new Edge(site);
  const [front, network] = await Promise.all([edge.front(signal), directory.clusterNetwork(signal)]);
  const gateway = needsGateway(front) ? await edge.gateway(signal) : undefined;
  const { floating } = await chooseAddresses(site, front, () => edge.gateway(signal), signal);
  const findings: Finding[] = [];
  if (
    !spec.endpoint &&
    !front.balanced &&
    !floating &&
    context.requests().filter(({ role }) => role === 'control-plane').length > 1
  ) {
    const message = `Several control planes need one address, and none can be picked safely on "${network.name}".`;
    findings.push(
      fault('ENDPOINT_MISSING', message, `Set spec.endpoint.host to an unused address, or ${FIELD}.loadBalancer.`),
    );
  }
  if (recalledChoices(context, front)) return findings;
  if (floating && !context.recall('address/floating')) {
    const message = `The control planes will share ${floating}, which lies outside the pools of "${network.name}".`;
    findings.push({
      ...fault('ENDPOINT_CHOSEN', message, 'If that address is used by hand, set spec.endpoint.host.'),
      severity: 'info',
    });
  }
  if (front.balanced && gateway && !(await gateway.serviceEngines(signal))) findings.push(noEngines(gateway));
  const given = spec.controlPlane.hosts ? undefined : floatingAddress(spec);
  if (!given) return findings;
  const holder = (await directory.allocations(network, signal)).find(({ ipAddress }) => ipAddress === given);
  const subnet = network.subnets.values.find((each) => contains(cidrOf(each), given));
  const trouble = holder
    ? `is held by ${holder.entityName}`
    : !subnet
      ? `is not on "${network.name}"`
      : spansOf(subnet).some((span) => spanHolds(span, given)) &&
        'lies in the static pool, from which Cloud Director may give it to a VM';
  const fix = 'Choose a free address of the network that lies outside its pools.';
  if (trouble) findings.push(fault('FLOATING_ADDRESS_UNUSABLE', `The floating address ${given} ${trouble}.`, fix));
  // Behind a gateway, the same address on this computer's network is another machine's.
  else if (!front.forwardsSsh && !settingsOf(context).ssh?.jump?.length)
    findings.push(...(await endpointFindings(context, signal)));
  return findings;
}

async function contentFindings(site: Site, found: FoundVApp | undefined, signal: AbortSignal): Promise<Finding[]> {
  const { context, directory } = site;
  const existing = vmsIn(found?.entity).map((vm) => attribute(vm, 'name'));
  const batches = batchesOf(site, existing);
  const checked = batches.map((batch) => checkBatch(site, batch, signal));
  const { csi } = settingsOf(context);
  const told = [
    frontFindings(site, signal),
    addonFindings(site, signal),
    accountFindings(site, found, batches.length > 0, signal),
  ];
  const volumes =
    csi?.enabled && csi.diskType ? [profileNamed(directory, csi.diskType, `${FIELD}.csi.diskType`, signal)] : [];
  const findings = [
    ...(await findingsOf(...checked, ...told, ...volumes)),
    ...batches.flatMap((batch) => [...fieldFindings(batch)]),
  ];
  for (const each of told) findings.push(...(await each.catch(() => [])));
  const toMake: Blueprint[] = [];
  for (const [index, { names }] of batches.entries()) {
    const result = await checked[index]?.catch(() => undefined);
    if (!result) continue;
    findings.push(...result.findings);
    toMake.push(...names.filter((name) => !existing.includes(name)).map(() => result.blueprint));
  }
  const vdc = await directory.vdc(signal);
  const record = (await directory.records('orgVdc', signal)).find(({ name }) => name === attribute(vdc, 'name'));
  return [...findings, ...quotaFindings(vdc, record, toMake), ...addressFindings(context)];
}

/** All that is wrong. With a misspelt data center, the other names are looked for in the one that was likely meant. */
export async function check(given: Site, signal: AbortSignal): Promise<Finding[]> {
  const { context, api } = given;
  const findings = placeFindings(context);
  try {
    if (findings.some(isError)) return findings;
    const vdcs = (await given.directory.records('orgVdc', signal)).map(({ name }) => name ?? '');
    findings.push(...(await findingsOf(given.directory.vdc(signal))));
    const meant =
      findings.length === 0
        ? placeOf(context, 'vdc')
        : vdcs.length === 1
          ? vdcs[0]
          : nearMatch(placeOf(context, 'vdc'), vdcs);
    if (!meant) return findings;
    const directory = findings.length === 0 ? given.directory : new Directory(api, context, meant);
    const site = { ...given, directory, vApp: new VApp(api, context, directory) };
    const found = await site.vApp.find(signal);
    // Another cluster's vApp of this cluster's name is reported as a namesake.
    const objection = found && (!found.owner || settingsOf(context).vApp) && site.vApp.objection(found);
    findings.push(...(objection ? [objection] : []), ...(await contentFindings(site, found, signal)));
  } catch (error) {
    signal.throwIfAborted();
    findings.push({ ...findingOf(error), subject: SUBJECT });
  }
  // Groups that share a wrong name get one finding for it.
  const keyOf = ({ code, message }: Finding): string => `${code} ${message.replace(/, which .* names\.$/, '')}`;
  return findings.filter((each, index) => findings.findIndex((other) => keyOf(other) === keyOf(each)) === index);
}
