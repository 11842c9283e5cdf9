import { addressFindings, endpointFindings } from '../../guest/addresses.ts';
import { claimFindings } from '../../guest/images.ts';
import { madeRequests } from '../../guest/requests.ts';
import { SlipwayError } from '../../model/error.ts';
import { clusterSubject, type Finding } from '../../model/finding.ts';
import { floatingAddress } from '../../node/system/needs.ts';
import type { MachineRequest, ProviderContext } from '../provider.ts';
import type { VCenter } from './api/vcenter.ts';
import type { Catalog } from './catalog.ts';
import { nameTaken } from './clone.ts';
import { computeFindings, readCompute } from './compute.ts';
import { CSI_HARDWARE_VERSION, hardwareFindings } from './hardware.ts';
import { isImported, sourceOf } from './import.ts';
import { findLibrary } from './library.ts';
import { fieldOf, type Place, type Resolver } from './place.ts';
import { missingPolicy, policyId } from './policies.ts';
import { type Need, needsOf, privilegeFindings, TAGGING } from './privileges.ts';
import { FIELD, finding, loginOf, settingsOf, SUBJECT, wantsCsi } from './settings.ts';
import { policiesOf, type Site } from './site.ts';
import { type Demand, spaceFindings } from './space.ts';
import type { Tags } from './tags.ts';
import { type Template, templateFindings } from './template.ts';
import { isReadable, MARK, readVms } from './vms.ts';

export interface Checking {
  readonly vcenter: VCenter;
  readonly site: Site;
  readonly tags: Tags;
  readonly signal: AbortSignal;
}

/** A group that has machines to be made. */
interface Growth {
  readonly request: MachineRequest;
  readonly fresh: readonly MachineRequest[];
  readonly size: number;
  /** One for each of its zones. */
  readonly places: readonly Partial<Place>[];
  readonly template: Template | undefined;
}

/** A check that cannot be made is one more finding, and the others go on. */
const attempt = (work: () => Promise<Finding[]>): Promise<Finding[]> =>
  work().catch((error: unknown) => {
    if (error instanceof SlipwayError) return error.findings.map((each) => ({ ...each, subject: SUBJECT }));
    throw error;
  });

/** Only these are checked, so that a template which has since been removed does not stop a running cluster's upkeep. */
function growthOf({ vcenter, site, signal }: Checking, resolver: Resolver): Promise<Growth[]> {
  const staying = madeRequests(vcenter.context).filter(({ leaving }) => !leaving);
  const firsts = new Map(staying.filter(({ identity }) => !identity).map((each) => [each.groupName, each]));
  return Promise.all(
    [...firsts.values()].map(async (request) => {
      const all = staying.filter(({ groupName }) => groupName === request.groupName);
      const zones = request.group.zones?.length ? request.group.zones : [undefined];
      const places = zones.map((zone) => resolver.place(request, zone));
      const entity = isImported(request) ? undefined : resolver.template(request);
      const template = entity && (await site.existingTemplate(entity, signal));
      return { request, fresh: all.filter(({ identity }) => !identity), size: all.length, places, template };
    }),
  );
}

async function imageFindings({ vcenter, signal }: Checking, { request, template }: Growth): Promise<Finding[]> {
  const { image, imageChecksum } = request.group.machine;
  if (imageChecksum && !(image && isImported(request))) {
    const message = `${fieldOf(request, 'imageChecksum')} is only for an image that is given as a URL.`;
    return [finding('VSPHERE_MACHINE_INVALID', message, 'Remove it.')];
  }
  if (template)
    return [
      ...templateFindings(request, template),
      ...claimFindings(request, { name: template.path, description: template.description }),
    ];
  return isImported(request) ? claimFindings(request, await sourceOf(vcenter.context, request, signal)) : [];
}

async function accessFindings(
  { vcenter, signal }: Checking,
  catalog: Catalog,
  growth: readonly Growth[],
): Promise<Finding[]> {
  const [findings, needs]: [Finding[], Need[]] = [[], []];
  const check = async ({ request, size, places, template }: Growth, place: Partial<Place>): Promise<void> => {
    const datastores = place.datastores?.map(({ ref }) => ref) ?? [];
    const compute = place.compute && (await readCompute(vcenter, place.compute, datastores, signal));
    const count = Math.ceil((size * places.filter((each) => each.compute === place.compute).length) / places.length);
    const old = template ? template.hardwareVersion < CSI_HARDWARE_VERSION : isImported(request);
    if (compute) findings.push(...computeFindings(compute, request, count));
    needs.push(
      ...needsOf(request, place, {
        upgrades: old && wantsCsi(vcenter.context),
        isVApp: template?.isVApp ?? isImported(request),
        ruled: count > 1 && compute?.drs === true,
      }),
    );
    needs.push({
      on: template,
      privileges: [`VirtualMachine.Provisioning.${template?.isTemplate ? 'DeployTemplate' : 'Clone'}`],
    });
  };
  await Promise.all(growth.flatMap((each) => each.places.map((place) => check(each, place))));
  const root = catalog.ofType('Folder').find(({ path }) => path === '');
  if (growth.length > 0)
    needs.push({ on: root, privileges: TAGGING, otherwise: "the VMs may not get the cluster's tag" });
  // One that exists may have permissions of its own, which this API cannot see.
  if (growth.some(({ request }) => isImported(request)) && !(await findLibrary(vcenter, signal))) {
    const privileges = [
      'CreateLocalLibrary',
      'AddLibraryItem',
      'UpdateLibraryItem',
      'DeleteLibraryItem',
      'UpdateSession',
    ];
    needs.push({ on: root, privileges: privileges.map((name) => `ContentLibrary.${name}`) });
  }
  return [...findings, ...(await privilegeFindings(vcenter.soap, needs, signal))];
}

async function policyFindings({ vcenter, site, signal }: Checking, growth: readonly Growth[]): Promise<Finding[]> {
  const ofVolumes = wantsCsi(vcenter.context) ? settingsOf(vcenter.context).csi?.diskType : undefined;
  const named = new Map(growth.flatMap(({ request }) => policiesOf(request)));
  if (ofVolumes) named.set(ofVolumes, `${FIELD}.csi.diskType`);
  if (named.size === 0) return [];
  const policies = await site.policies(signal);
  // The storage driver takes no id.
  const isKnown = (name: string): boolean =>
    name === ofVolumes ? policies.has(name) : policyId(policies, name) !== undefined;
  return [...named].flatMap(([name, field]) => (isKnown(name) ? [] : missingPolicy(policies, name, field)));
}

/** A marked VM is this cluster's own, or a namesake's, which `observe` reports. */
async function nameFindings(
  { vcenter, signal }: Checking,
  catalog: Catalog,
  growth: readonly Growth[],
): Promise<Finding[]> {
  const paths = new Set(
    growth.flatMap(({ fresh, places }) =>
      places.flatMap(({ folder }) => fresh.map(({ name }) => `${folder?.path}/${name}`)),
    ),
  );
  const refs = catalog.ofType('VirtualMachine').flatMap(({ path, ref }) => (paths.has(path) ? ref : []));
  return (await readVms(vcenter, refs, signal))
    .filter((vm) => isReadable(vm) && !vm.owner)
    .map(({ ref, item }) => nameTaken(item.text('name') ?? '', catalog.get(ref.id)?.ancestors[0]?.path ?? '').finding);
}

/** vCenter knows the addresses of VMs that this computer cannot reach. */
async function holderFindings({ vcenter, signal }: Checking): Promise<Finding[]> {
  const { context, soap } = vcenter;
  const ip = floatingAddress(context.cluster.spec);
  if (!ip || context.requests().some(({ role, identity }) => role === 'control-plane' && identity)) return [];
  const request = {
    on: 'searchIndex',
    method: 'FindAllByIp',
    fields: { ip, vmSearch: true },
    purpose: 'look for an address',
  };
  const refs = (await soap.call({ ...request, repeatable: true }, signal)).map(({ asRef }) => asRef);
  const holder = (await readVms(vcenter, refs, signal)).find(
    ({ on, extra }) => on && extra.get(MARK.clusterId) !== context.clusterId,
  );
  if (!holder) return endpointFindings(context, signal);
  const message = `The floating address ${ip} is in use: the VM ${holder.item.text('name')} has it.`;
  const subject = clusterSubject(context.cluster.metadata.name);
  return [{ ...finding('FLOATING_ADDRESS_IN_USE', message, 'Choose a free address outside the DHCP range.'), subject }];
}

async function settingFindings({ vcenter: { context } }: Checking): Promise<Finding[]> {
  const findings: Finding[] = [];
  if (settingsOf(context).insecureSkipVerify) {
    const message = `${FIELD}.insecureSkipVerify is set: whatever answers at the vCenter's address is given the password.`;
    findings.push(finding('PROVIDER_UNVERIFIED', message, 'Give its thumbprint or its CA instead.', 'warning'));
  }
  if (wantsCsi(context) && !/^[\w.-]+[@\\][\w.-]+$/.test((await loginOf(context)).user)) {
    const message = 'The storage driver needs a user name with its domain.';
    findings.push(
      finding('VSPHERE_USER_INVALID', message, `Write it as ops@vsphere.local, or set ${FIELD}.csi.enabled to false.`),
    );
  }
  return findings;
}

async function inventoryFindings(checking: Checking): Promise<Finding[]> {
  const { site, tags, signal } = checking;
  const [catalog, resolver] = await Promise.all([site.catalog(signal), site.resolver(signal)]);
  const growth = await growthOf(checking, resolver);
  const demands = growth.flatMap(({ fresh, places, template }) =>
    fresh.flatMap((request, index): Demand[] => {
      const datastores = places[index % places.length]?.datastores;
      return datastores ? [{ request, datastores, template }] : [];
    }),
  );
  const checks = [
    ...growth.map((each) => () => imageFindings(checking, each)),
    ...growth.map(
      ({ request }) =>
        async () =>
          (await tags.resolve(request, signal)).findings,
    ),
    () => policyFindings(checking, growth),
    () => accessFindings(checking, catalog, growth),
    () => nameFindings(checking, catalog, growth),
    () => holderFindings(checking),
    () => settingFindings(checking),
  ];
  return [...resolver.findings, ...spaceFindings(demands), ...(await Promise.all(checks.map(attempt))).flat()];
}

function missingEndpoint({ cluster, requests }: ProviderContext): Finding[] {
  const planes = requests().filter(({ role, leaving }) => role === 'control-plane' && !leaving).length;
  if (cluster.spec.endpoint || planes < 2) return [];
  const fix = "Set spec.endpoint.host to an unused address on their network, or to your load balancer's name.";
  return [finding('ENDPOINT_MISSING', `${planes} control planes need one address in front of them.`, fix)];
}

/** All that would stop the machines from being made. Changes nothing. */
export async function check(checking: Checking): Promise<Finding[]> {
  const { context } = checking.vcenter;
  const findings = [
    ...(await attempt(() => inventoryFindings(checking))),
    ...madeRequests(context).flatMap((request) =>
      request.identity || request.leaving ? [] : hardwareFindings(request),
    ),
    ...addressFindings(context),
    ...missingEndpoint(context),
  ];
  return [...new Map(findings.map((each) => [each.message, each])).values()];
}
