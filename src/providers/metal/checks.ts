import { endpointFindings } from '../../guest/addresses.ts';
import { claimFindings } from '../../guest/images.ts';
import { madeRequests } from '../../guest/requests.ts';
import { clusterSubject, type Finding, groupSubject, machineSubject, type Severity } from '../../model/finding.ts';
import { plural } from '../../util/words.ts';
import type { MachineRequest } from '../provider.ts';
import type { Allocation } from './allocate.ts';
import { shownImage } from './boot/image.ts';
import { entryFindings } from './entry-checks.ts';
import { imageOf } from './install.ts';
import { isSelected, type Server } from './inventory.ts';
import { networkOf } from './seed.ts';
import { answers, type Site, SSH_PORT } from './site.ts';
import { newcomers, type Sighting } from './survey.ts';

const MOST_QUOTED = 8;
const oneForEachGroup = (requests: readonly MachineRequest[]): MachineRequest[] => [
  ...new Map(requests.map((request) => [request.groupName, request])).values(),
];

function shortages(site: Site, sightings: readonly Sighting[], { unserved }: Allocation): Finding[] {
  return oneForEachGroup(unserved).map(({ groupName, group, role }) => {
    const missing = unserved.filter((request) => request.groupName === groupName).length;
    const labels = Object.entries(group.machine.selector ?? {}).map(([key, value]) => `${key}=${value}`);
    const matching = sightings.filter(({ server }) => isSelected(group, server));
    const held = matching.filter((each) => each.held);
    const members = madeRequests(site.context).filter((request) => request.groupName === groupName);
    const size = members.filter(({ leaving }) => !leaving).length;
    const having = labels.length > 0 ? ` with ${labels.join(',')}` : '';
    const elsewhere = held.length > 0 ? `, of which ${held.length} cannot be taken` : '';
    const withoutSpare = role === 'worker' ? ', or set rollout.maxSurge to 0 so that the old machine goes first' : '';
    return {
      code: 'HARDWARE_SHORT',
      severity: 'error',
      subject: groupSubject(groupName),
      message: `${groupName} is ${plural(missing, 'machine')} short: it is to have ${size}, and the inventory has ${matching.length}${having}${elsewhere}.`,
      evidence: held
        .slice(0, MOST_QUOTED)
        .map(({ server, held: why }) => ({ source: server.name, text: `It ${why}.` })),
      fix:
        size < members.length
          ? `A replacement needs a spare. Add one${having}${withoutSpare}.`
          : `Add machines${having} that no other group needs, or lower the count.`,
    };
  });
}

/** What the BMC and the network say against erasing this server. */
async function objections(
  site: Site,
  sighting: Sighting,
  all: readonly Sighting[],
  signal: AbortSignal,
): Promise<Finding[]> {
  const { server, facts } = sighting;
  const { name, mac, address, bmc } = server;
  const findings: Finding[] = [];
  const report = (severity: Severity, code: Uppercase<string>, message: string, fix: string): void =>
    void findings.push({ code, severity, subject: machineSubject(name), message, fix });
  const isIso = site.spec.boot?.method === 'iso';
  const isOurs = site.claims.all().some((claim) => claim.server.name === name);

  if (!bmc && isIso)
    report(
      'error',
      'BMC_UNSUPPORTED',
      `${name} has no BMC to mount the ISO.`,
      'Give it one, or set boot.method to pxe.',
    );
  else if (!bmc)
    report('info', 'BMC_ABSENT', `${name} has no BMC.`, 'Be ready to start it from the network when you are asked to.');
  if (facts && !facts.bootsFrom.includes(isIso ? 'cd' : 'pxe')) {
    const fix = isIso
      ? 'Virtual media needs Redfish, and often a licence. Or set boot.method to pxe.'
      : 'Turn PXE on in its firmware, or set boot.method to iso.';
    report(
      'error',
      'BMC_UNSUPPORTED',
      `The BMC of ${name} cannot boot it from ${isIso ? 'an ISO' : 'the network'}.`,
      fix,
    );
  }
  const owner = all.find((other) => other !== sighting && other.facts?.macs.includes(mac));
  if (owner) {
    const message = `The inventory gives ${name} the MAC address ${mac}, which the BMC of ${owner.server.name} knows as its own.`;
    report('error', 'MAC_MISMATCH', message, 'Correct the MAC or BMC addresses of the two.');
  } else if (facts?.macs.length && !facts.macs.includes(mac)) {
    const message = `The BMC of ${name} does not know the MAC address ${mac}. It lists ${facts.macs.join(', ')}.`;
    report(
      'warning',
      'MAC_MISMATCH',
      message,
      'Correct it, unless it is that of an added card, which a BMC may not list.',
    );
  }
  if (!isOurs && facts?.power === 'on') {
    report(
      'warning',
      'MACHINE_POWERED_ON',
      `${name} is on. Its power will be cut, and its disk erased.`,
      'Make sure that nobody uses it.',
    );
  } else if (!isOurs && facts && (await answers(address, SSH_PORT, signal))) {
    report(
      'error',
      'ADDRESS_IN_USE',
      `${name} is off, but something answers at its address ${address}.`,
      'Give it a free address, or correct that of its BMC.',
    );
  }
  return findings;
}

async function imageFindings(site: Site, signal: AbortSignal): Promise<Finding[]> {
  const groups = oneForEachGroup(newcomers(site));
  const named = groups.filter(({ group }) => group.machine.image);
  const images = new Map(named.map(imageOf).map((image) => [JSON.stringify(image), image]));
  const boot = await site.boot();
  const checked = await Promise.all([...images.values()].map((image) => boot.checkImage(image, signal)));
  const unnamed = groups
    .filter((request) => !named.includes(request))
    .map(({ groupName }): Finding => ({
      code: 'IMAGE_MISSING',
      severity: 'error',
      subject: groupSubject(groupName),
      message: `${groupName} names no image to install.`,
      fix: 'Set machine.image to the URL of a raw disk image with cloud-init.',
    }));
  const claims = named.flatMap((request) => claimFindings(request, { name: shownImage(imageOf(request)) }));
  return [...unnamed, ...checked.flat(), ...claims];
}

function endpointMissing({ context: { cluster } }: Site): Finding[] {
  const { endpoint, controlPlane } = cluster.spec;
  const planes = controlPlane.hosts?.length ?? controlPlane.count ?? 1;
  if (endpoint || planes < 2) return [];
  const message = `${planes} control planes need one address in front of them.`;
  const fix = "Set spec.endpoint.host to an unused address on their subnet, or to your load balancer's name.";
  return [
    { code: 'ENDPOINT_MISSING', severity: 'error', subject: clusterSubject(cluster.metadata.name), message, fix },
  ];
}

/** Edits that an installed machine does not follow. */
async function staleSettings(site: Site): Promise<Finding[]> {
  const settingsOf = (server: Server): string => JSON.stringify([server.name, server.disk, networkOf(server)]);
  const { isPartial } = await site.inventory();
  const findings: Finding[] = [];
  for (const request of madeRequests(site.context).filter(({ identity, leaving }) => identity && !leaving)) {
    const claim = site.claims.of(request);
    const entry = claim && (await site.entryOf(claim));
    if (!claim || (entry ? settingsOf(entry) === settingsOf(claim.server) : isPartial)) continue;
    findings.push({
      code: 'MACHINE_ENTRY_CHANGED',
      severity: 'warning',
      subject: machineSubject(request.name),
      message: entry
        ? `The name, disk or network of ${request.name} has changed in the inventory, which counts only for an installation.`
        : `${request.name} is no longer in the inventory, but stays in the cluster.`,
      fix: `Take the edit back, or run \`slipway machine replace ${site.context.cluster.metadata.name} ${request.name}\`.`,
    });
  }
  return findings;
}

/** Everything that would stop an installation, at once. A fault of a machine that is not needed now only warns. */
export async function checkSite(
  site: Site,
  sightings: readonly Sighting[],
  allocation: Allocation,
  signal: AbortSignal,
): Promise<Finding[]> {
  const isInstalling = newcomers(site).length > 0;
  const chosen = [...allocation.servers.values()];
  const leaving = madeRequests(site.context).flatMap((request) => (request.leaving && site.claims.of(request)) || []);
  const unlessNeeded = (isNeeded: boolean, finding: Finding): Finding =>
    isNeeded || finding.severity !== 'error' ? finding : { ...finding, severity: 'warning' };
  const isNeeded = ({ server, bmcProblem }: Sighting): boolean =>
    chosen.includes(server) ||
    (bmcProblem?.code !== 'BMC_UNREACHABLE' && leaving.some((claim) => claim.server.name === server.name));

  const boot = await site.boot();
  const found = await Promise.all([
    staleSettings(site),
    endpointFindings(site.context, signal),
    ...(isInstalling ? [imageFindings(site, signal), boot.check(chosen, signal)] : []),
    ...sightings
      .filter(({ server }) => chosen.includes(server))
      .map((each) => objections(site, each, sightings, signal)),
  ]);
  const { servers, findings: ofFile } = await site.inventory();
  const all = [
    ...ofFile.map((finding) => unlessNeeded(isInstalling, finding)),
    ...servers.flatMap((server) =>
      entryFindings(server, servers, site.context.cluster.spec).map((finding) =>
        unlessNeeded(chosen.includes(server), finding),
      ),
    ),
    ...sightings.flatMap((each) => (each.bmcProblem ? [unlessNeeded(isNeeded(each), each.bmcProblem)] : [])),
    ...endpointMissing(site),
    ...shortages(site, sightings, allocation),
    ...found.flat(),
  ];
  // One missing variable is the same fault for every BMC.
  const keyOf = ({ severity, message }: Finding): string => `${severity} ${message}`;
  return [...new Map(all.map((finding) => [keyOf(finding), finding])).values()];
}
