import type { MachineState } from '../snapshot.ts';
import { type Fault, onMachine, type Part, quote } from './fault.ts';
import { describeLinks, holds, uplinksOf } from './links.ts';
import { parseLog, tellingLine } from './log-lines.ts';
import { type Inspected, internalAddress, type View } from './view.ts';
import { groupBy, inSeconds, saying } from './words.ts';

/** A kubelet renews its lease every 10 s. */
const FRESH_HEARTBEAT = 12;

/** A machine that is down takes with it all that ran on it. */
const everything = (name: string): Part[] => [`machine/${name}`];

export function* power(view: View): Iterable<Fault> {
  for (const machine of view.machines.values()) {
    const { name, state, error, sightings = [] } = machine;
    const common = { breaks: everything(name), suspect: view.isBeingSetUp(machine) && state === 'missing' };
    if (state === 'missing') {
      yield onMachine(name, 'MACHINE_MISSING', {
        ...common,
        summary: (where) => `No machine exists any more for ${where}.`,
        evidence: [quote('provider', `${name} is not among its machines`)],
        fix: 'Bring the machine back, or remove its Node and its etcd member and replace it.',
        needs: [`member/${name}`],
      });
    } else if (state === 'stopped') {
      yield onMachine(name, 'MACHINE_STOPPED', {
        ...common,
        summary: (where) => `The provider reports ${where} as stopped.`,
        evidence: [quote('provider', `${name} is stopped`), ...sightings],
        fix: 'Start it: `slipway apply` does so where the provider can.',
      });
    } else if (error && !machine.host && !isAlive(view, machine)) {
      const silent = view.heartbeatAge(name);
      yield onMachine(name, 'MACHINE_UNREACHABLE', {
        ...common,
        summary: (where) => `Nothing answers on ${where}: the machine is frozen, off, or cut off from the network.`,
        confidence: 'medium',
        evidence: [
          quote(name, error),
          quote('lease', silent ? `its kubelet last reported ${inSeconds(silent)} ago` : ''),
          ...sightings,
        ],
        fix: "Look at the machine's console, its power and its network.",
        suspect: view.isBeingSetUp(machine),
      });
    }
  }
}

/** Only the way in for commands is broken, which leaves the machine unchecked. */
function isAlive(view: View, { name }: MachineState): boolean {
  const status = view.checks.get(`exec/${name}`)?.status;
  return status === undefined ? (view.heartbeatAge(name) ?? Infinity) <= FRESH_HEARTBEAT : status === 'passed';
}

export function* addresses(view: View): Iterable<Fault> {
  for (const machine of view.inspected) {
    const { name, host } = machine;
    const links = uplinksOf(host);
    if (links.length === 0) continue;
    const own = host.kubelet?.flags?.['node-ip']?.split(',')[0] ?? internalAddress(view.nodes.get(name));
    const usable = links.filter((link) => link.addresses.some((address) => !/^(169\.254\.|fe80:)/.test(address)));
    const carrier = own ? links.find((link) => holds(link, own)) : undefined;
    const evidence = [quote(`${name}: interfaces`, describeLinks(links))];
    const down = carrier?.up === false ? carrier : links.every(({ up }) => !up) ? links[0] : undefined;
    if (down) {
      yield onMachine(name, 'LINK_DOWN', {
        summary: (where) => `The interface ${down.name} is down on ${where}.`,
        evidence,
        fix: `Bring it up (\`ip link set ${down.name} up\`), and check its cable or virtual adapter.`,
        breaks: everything(name),
      });
    } else if (usable.length === 0) {
      const dhcp = Object.values(host.journals ?? {}).flatMap((text) => parseLog(text, view.now));
      yield onMachine(name, 'NO_ADDRESS', {
        summary: (where) =>
          `The link is up on ${where} but has no address: no DHCP server answered, or the address was removed.`,
        evidence: [
          ...evidence,
          quote('journal', tellingLine(dhcp.filter(({ message }) => /dhcp|lease/i.test(message)))),
        ],
        fix: 'Repair DHCP or its relay, enlarge its pool, or give the machine a static address.',
        breaks: everything(name),
      });
    } else if (own && !host.links?.some((link) => holds(link, own)) && !view.nodes.get(name)?.spec?.providerID) {
      yield onMachine(name, 'NODE_ADDRESS_WRONG', {
        summary: `${name} is known by the address ${own}, which none of its interfaces has.`,
        evidence,
        fix: "Give the machine that address back, or correct the kubelet's --node-ip.",
        breaks: everything(name),
      });
    }
  }
}

export function* cloudInit(view: View): Iterable<Fault> {
  for (const { name, host } of view.inspected) {
    if (!host.cloudInit || view.nodes.has(name) || host.units?.kubelet?.active === 'active') continue;
    const { result = '', dsIdentify = '', output } = host.cloudInit;
    const used = /DataSource(\w+)/.exec(result)?.[1];
    const found = /Found (\d+) datasources[^:\n]*: *(.+)/i.exec(dsIdentify);
    const error = /"errors":\s*\[\s*"((?:[^"\\]|\\.)*)"/.exec(result)?.[1];
    if (error) {
      const line = tellingLine(parseLog(output, view.now));
      yield onMachine(name, 'CLOUD_INIT_FAILED', {
        summary: (where) => `cloud-init failed on ${where}${saying(line ?? error)}`,
        confidence: 'medium',
        evidence: [quote(`${name}: cloud-init result`, error), quote(`${name}: cloud-init output`, line)],
        fix: 'Correct what failed, which /var/log/cloud-init-output.log shows, and make the machine again.',
        breaks: everything(name),
        suspect: true,
      });
    } else if (used && (used === 'None' || Number(found?.[1]) > 1)) {
      const among = found ? ` out of ${found[2]?.trim()}` : '';
      yield onMachine(name, 'CLOUD_INIT_WRONG_DATASOURCE', {
        summary: (where) =>
          `cloud-init on ${where} took the datasource ${used}${among}, so it never read the bootstrap data.`,
        confidence: 'medium',
        evidence: [quote(`${name}: cloud-init result`, result), quote(`${name}: ds-identify`, found?.[0])],
        fix: "Pin datasource_list in the image to the source that the provider writes, clean cloud-init's state and rebuild the image.",
        breaks: everything(name),
        suspect: true,
      });
    }
  }
}

export function* identities(view: View): Iterable<Fault> {
  function* twins(valueOf: (machine: Inspected) => string | undefined): Iterable<[Inspected, Inspected, string]> {
    for (const [value, group] of groupBy(view.inspected, (machine) => valueOf(machine) || undefined)) {
      const original = group.find(({ name }) => name === value) ?? (group[0] as Inspected);
      for (const machine of group) if (machine !== original) yield [machine, original, value];
    }
  }
  for (const [{ name, host }, other, value] of twins((machine) => machine.host.hostname?.toLowerCase())) {
    // With a Node name of its own, a machine may be called anything but another Node's name.
    if (value !== other.name && (host.kubelet?.flags?.['hostname-override'] || view.nodes.has(name) || view.changing))
      continue;
    yield onMachine(name, 'DUPLICATE_HOSTNAME', {
      summary: (where) => `${where} has the same hostname as ${other.name}: ${value}.`,
      evidence: [quote(`${name}: hostname`, value)],
      fix: 'Give each machine a name of its own with `hostnamectl set-hostname`.',
      breaks: view.nodes.has(name) ? [] : [`uplink/${name}`],
    });
  }
  for (const [{ name }, other, value] of twins(({ host }) => host.machineId)) {
    yield onMachine(name, 'DUPLICATE_MACHINE_ID', {
      summary: (where) => `The machine-id of ${other.name} is also that of ${where}, as with clones of one image.`,
      evidence: [quote(`${name}: /etc/machine-id`, value)],
      fix: 'Remove /etc/machine-id, run systemd-machine-id-setup and reboot. Empty the file in the template too.',
    });
  }
  for (const [{ name }, other, value] of twins(({ host }) => (host.container ? undefined : host.productUuid))) {
    yield onMachine(name, 'DUPLICATE_PRODUCT_UUID', {
      summary: (where) => `The firmware UUID of ${other.name} is also that of ${where}.`,
      evidence: [quote(`${name}: product_uuid`, value)],
      fix: 'Give each clone a new UUID in its hypervisor or firmware.',
    });
  }
}

const MOST_SKEW_MS = 30_000;

/** The clock in the middle is taken to be right. The collector has a vote, which settles it between two machines. */
export function* clocks(view: View): Iterable<Fault> {
  const offsets = [0, ...view.inspected.flatMap(({ host }) => host.clockOffsetMs ?? [])].sort((a, b) => a - b);
  const [low = 0, high = 0] = [Math.floor, Math.ceil].map((round) => offsets[round((offsets.length - 1) / 2)]);
  const right = Math.abs(low) <= Math.abs(high) ? low : high;
  for (const { name, host } of view.inspected) {
    const skew = (host.clockOffsetMs ?? right) - right;
    if (Math.abs(skew) - (host.clockErrorMs ?? 0) <= MOST_SKEW_MS) continue;
    const amount = `${inSeconds(Math.abs(skew) / 1000)} ${skew > 0 ? 'ahead of' : 'behind'}`;
    const x509 = parseLog(host.journals?.kubelet, view.now).findLast(({ message }) => /not yet valid/.test(message));
    yield onMachine(name, 'CLOCK_SKEW', {
      summary: (where) => `The clock of ${where} is ${amount} the others.`,
      evidence: [quote(`${name}: clock`, `${amount} the median`), quote(`${name}: kubelet`, x509?.message)],
      fix: 'Turn on time synchronisation, on the hypervisor too. Issue again any certificate that was made under the wrong clock.',
      breaks: [`certificates/${name}`, `uplink/${name}`],
    });
  }
}
