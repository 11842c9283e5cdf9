import { addressFindings } from '../../guest/addresses.ts';
import { notFound } from '../../guest/names.ts';
import { madeRequests } from '../../guest/requests.ts';
import { messageOf, SlipwayError } from '../../model/error.ts';
import { type Finding, isError, machineSubject } from '../../model/finding.ts';
import type { Arm } from './arm.ts';
import { bastionRequest, type Catalog, isForbidden } from './catalog.ts';
import { checkImage, checkReferences, checkSize } from './check-groups.ts';
import { checkSite } from './check-site.ts';
import { checkSpec } from './check-spec.ts';
import { checkCloudLogin } from './cloud-config.ts';
import { type Layout, named, same, TAG } from './layout.ts';
import { checkQuota } from './quota.ts';
import { AZURE, checkPinned, error, FIELD, regionName, warning } from './settings.ts';
import { readSite } from './site.ts';

const unchecked = (what: string): Finding =>
  warning(
    'CHECK_SKIPPED',
    `The login may not read ${what}, which therefore went unchecked.`,
    'Give it the reads that docs/providers/azure.md lists.',
  );

/** A login that may build the cluster need not see all of the subscription. */
const ifAllowed = (what: string, findings: Promise<Finding[]>): Promise<Finding[]> =>
  findings.catch((thrown: unknown) => {
    if (!isForbidden(thrown)) throw thrown;
    return [{ ...unchecked(what), evidence: [{ source: 'Azure', text: messageOf(thrown) }] }];
  });

async function checkService(arm: Arm, namespace: string, type: string, signal: AbortSignal): Promise<Finding[]> {
  const { location } = arm.settings;
  const { registrationState, resourceTypes } = await arm.call(`read ${namespace}`, signal, (sdk) =>
    sdk.resources.providers.get(namespace),
  );
  const regions = resourceTypes?.find(({ resourceType }) => same(resourceType, type))?.locations?.map(regionName) ?? [];
  if (regions.length > 0 && !regions.includes(location)) {
    const field = `${FIELD}.location`;
    return [
      notFound({
        code: 'REGION_NOT_FOUND',
        what: 'region',
        name: location,
        field,
        candidates: regions,
        subject: AZURE,
      }),
    ];
  }
  if (registrationState === 'Registered') return [];
  const fix = `Run \`az provider register --wait --namespace ${namespace}\`.`;
  return [error('SUBSCRIPTION_NOT_REGISTERED', `The subscription is not registered for ${namespace}.`, fix)];
}

async function checkNetworkGroup(arm: Arm, { network }: Layout, signal: AbortSignal): Promise<Finding[]> {
  const { group } = network;
  if (same(group, arm.settings.group)) return [];
  if (await arm.find(`the resource group ${group}`, signal, (sdk) => sdk.resources.resourceGroups.get(group)))
    return [];
  const message = `There is no resource group "${group}", which ${FIELD}.networkResourceGroup names.`;
  return [error('RESOURCE_NOT_FOUND', message, 'Make it first, or take it out.')];
}

async function checkAzure(arm: Arm, layout: Layout, catalog: Catalog, signal: AbortSignal): Promise<Finding[]> {
  const { group, location } = arm.settings;
  const services = await Promise.all([
    ifAllowed('the regions', checkService(arm, 'Microsoft.Compute', 'virtualMachines', signal)),
    ifAllowed('the regions', checkService(arm, 'Microsoft.Network', 'virtualNetworks', signal)),
  ]).then((each) => each.flat());
  if (services.some(isError)) return services;

  const [site, all] = await Promise.all([
    readSite(arm, layout, signal),
    arm.list('the VMs', signal, (sdk) => sdk.compute.virtualMachines.list(group)),
  ]);
  const vms = all.filter((vm) => layout.owns(vm));
  const requests = [...madeRequests(layout.context), ...[bastionRequest(layout) ?? []].flat()];
  const coming = requests.filter(({ name, leaving }) => !leaving && !named(vms, name));
  const groups = [...new Map(coming.map((request) => [request.groupName, request])).values()];
  const sizes = coming.length > 0 ? await catalog.sizes(signal) : [];
  // Those of a namesake are reported as that.
  const taken = coming.filter(({ name }) => all.some((vm) => same(vm.name, name) && !vm.tags?.[TAG.cluster]));
  const asked = await Promise.all([
    ifAllowed("the network's resource group", checkNetworkGroup(arm, layout, signal)),
    ifAllowed('the quotas', checkQuota(arm, layout, { site, sizes: sizes ?? [], requests, vms }, signal)),
    ...groups.map((request) => ifAllowed(`the image of ${request.groupName}`, checkImage(catalog, request, signal))),
    ...groups.map((request) =>
      ifAllowed(`what ${request.groupName} refers to`, checkReferences(arm, layout, request, signal)),
    ),
  ]);
  return [
    ...services,
    ...taken.map(({ name }) =>
      error(
        'NAME_TAKEN',
        `${group} holds a VM ${name} that is not the cluster's.`,
        'Use another resource group or name.',
        machineSubject(name),
      ),
    ),
    ...(sizes ? groups.flatMap((request) => checkSize(location, request, sizes)) : [unchecked('the VM sizes')]),
    ...checkSite(layout, site, coming),
    ...asked.flat(),
    ...(await checkCloudLogin(layout)),
  ];
}

export async function check(arm: Arm, layout: Layout, catalog: Catalog, signal: AbortSignal): Promise<Finding[]> {
  const own = [...checkPinned(layout.context, arm.settings), ...checkSpec(layout), ...addressFindings(layout.context)];
  // The other checks would only stumble over such a spec.
  if (own.some((finding) => isError(finding) && finding.subject === AZURE)) return own;
  const asked = await checkAzure(arm, layout, catalog, signal).catch((thrown: unknown) => {
    if (!(thrown instanceof SlipwayError) || thrown.transient) throw thrown;
    return [{ ...thrown.finding, subject: AZURE }];
  });
  return [...new Map([...own, ...asked].map((finding) => [finding.message, finding])).values()];
}
