import type { Finding } from '../../model/finding.ts';
import { error, primaryAddress, type Site, type Surveyed, warning } from '../site.ts';

/** Each fresh machine whose value an earlier one has too, with that one. Prepared machines count as earlier. */
function* repeats(
  machines: readonly Surveyed[],
  valueOf: (machine: Surveyed) => string,
): Iterable<[Surveyed, Surveyed, string]> {
  const first = new Map<string, Surveyed>();
  for (const machine of machines.toSorted((a, b) => Number(a.fresh) - Number(b.fresh))) {
    const value = valueOf(machine);
    const other = first.get(value);
    if (!other) first.set(value, machine);
    else if (value && machine.fresh) yield [machine, other, value];
  }
}

export function* duplicates({ machines }: Site): Iterable<Finding> {
  const twice = new Set<Surveyed>();
  for (const [machine, other] of repeats(machines, ({ survey }) => survey.instance)) {
    twice.add(machine);
    const message = `${machine.name} and ${other.name} are one machine under two addresses.`;
    yield error(machine, 'HOST_LISTED_TWICE', message, 'Remove one of the two entries.');
  }
  const distinct = machines.filter((machine) => !twice.has(machine));
  for (const [machine, other, value] of repeats(distinct, ({ facts }) => facts.hostname.toLowerCase())) {
    const message = `${machine.name} and ${other.name} both have the hostname ${value}. Their Nodes will have different names, but their logs will not.`;
    yield warning(machine, 'DUPLICATE_HOSTNAME', message, 'Give one another name with `hostnamectl set-hostname`.');
  }
  for (const [machine, other, value] of repeats(distinct, ({ facts }) => facts.machineId)) {
    const fix = `On ${machine.name}, remove /etc/machine-id and /var/lib/dbus/machine-id, run systemd-machine-id-setup and reboot. Empty the file in the template too.`;
    const message = `${machine.name} and ${other.name} have the same machine-id, as clones of one image do.`;
    yield error(machine, 'DUPLICATE_MACHINE_ID', message, fix, `/etc/machine-id: ${value}`);
  }
  // Containers all show the firmware of their computer.
  const firmware = ({ facts, survey }: Surveyed): string => (facts.container ? '' : survey.productUuid);
  for (const [machine, other, value] of repeats(distinct, firmware)) {
    const message = `${machine.name} and ${other.name} have the same firmware UUID, by which cloud controllers and storage drivers tell machines apart.`;
    const fix = `Give ${machine.name} a new UUID in its hypervisor or firmware.`;
    yield error(machine, 'DUPLICATE_PRODUCT_UUID', message, fix, `product_uuid: ${value}`);
  }
  for (const [machine, other, value] of repeats(distinct, primaryAddress)) {
    const message = `${machine.name} and ${other.name} would both use the node address ${value}.`;
    yield error(
      machine,
      'NODE_ADDRESS_WRONG',
      message,
      'Set nodeAddresses of each to an address that the others reach.',
    );
  }
}

const SKEW_MS = { warning: 2000, error: 30_000 };
/** Certificates are dated back by an hour, and a join token must outlast the join. */
const OWN_SKEW_MS = 600_000;
const SYNCHRONISE = 'Turn on time synchronisation (chrony or systemd-timesyncd), on the hypervisor too.';

type Offset = Surveyed['survey']['clockOffsetMs'];

/** The least by which `a` is surely ahead of `b`; negative when it is behind. */
const lead = (a: Offset, b: Offset): number => Math.max(a.least - b.most, 0) + Math.min(a.most - b.least, 0);
const inWords = (ms: number): string => `${Math.round(Math.abs(ms) / 1000)} s ${ms > 0 ? 'ahead of' : 'behind'}`;

/** The clock in the middle is taken to be right. This computer has a vote, which settles it between two hosts. */
export function* clocks({ machines }: Site): Iterable<Finding> {
  const here = { name: 'this computer', offset: { least: 0, most: 0 } };
  const all = [here, ...machines.map(({ name, survey }) => ({ name, offset: survey.clockOffsetMs }))];
  const middle = ({ offset }: typeof here): number => (offset.least + offset.most) / 2;
  const sorted = all.toSorted((a, b) => middle(a) - middle(b));
  const [low = here, high = here] = [Math.floor, Math.ceil].map((round) => sorted[round((sorted.length - 1) / 2)]);
  const reference = Math.abs(middle(low)) <= Math.abs(middle(high)) ? low : high;
  for (const machine of machines) {
    const skew = lead(machine.survey.clockOffsetMs, reference.offset);
    if (!(Math.abs(skew) > SKEW_MS.warning)) continue;
    const report = machine.fresh && Math.abs(skew) > SKEW_MS.error ? error : warning;
    const message = `The clock of ${machine.name} is ${inWords(skew)} that of ${reference.name}, so certificates and tokens may be refused.`;
    yield report(machine, 'CLOCK_SKEW', message, SYNCHRONISE);
  }
  const own = lead(here.offset, reference.offset);
  if (Math.abs(own) > OWN_SKEW_MS) {
    const message = `The clock of this computer, which dates the certificates, is ${inWords(own)} that of ${reference.name}.`;
    yield error(reference, 'CLOCK_SKEW', message, `Find out which is wrong. ${SYNCHRONISE}`);
  }
}
