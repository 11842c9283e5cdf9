import { type Finding, machineSubject } from '../model/finding.ts';
import type { Machine, MachineRequest } from '../providers/provider.ts';
import { sight } from '../providers/ssh/sight.ts';
import type { Surroundings } from './arrival.ts';
import type { Instance } from './driver.ts';

/** The machine as the provider and the record have it, with no login. */
export function machineOf({ ledger }: Pick<Surroundings, 'ledger'>, instance: Instance): Machine {
  const { name, id: identity, state, providerId, aliases } = instance;
  const addresses = ledger.guest(instance)?.addresses;
  const known = { name, identity, ...(providerId && { providerId }), ...(aliases?.length && { aliases }) };
  return addresses ? { ...known, addresses, state } : { ...known, addresses: [], state: 'stopped', unfinished: true };
}

/** A machine counts as running only if it takes commands. */
export async function observeMachine(
  around: Surroundings,
  instance: Instance,
  request: MachineRequest | undefined,
  signal: AbortSignal,
): Promise<Machine> {
  const machine = machineOf(around, instance);
  const { name, addresses } = machine;
  // Another machine in its place is reported as that by the caller.
  if (request?.identity && request.identity !== machine.identity)
    return { ...machine, state: instance.state, unfinished: false };
  if (machine.state !== 'running' || !request) return machine;
  const { access } = around;
  const address = access.doorOf(instance)?.host ?? '';
  const { survey, problem } = await sight({ ...request, host: { address } }, () => access.host(instance), signal);
  const replace = `run \`slipway machine replace\` for ${name}`;
  if (problem) {
    // The transport's advice is for hosts that have an entry in the spec.
    const fix =
      problem.code === 'SSH_HOST_KEY_CHANGED' ? `Find out what answers at its address, or ${replace}.` : problem.fix;
    return { ...machine, state: 'unreachable', problem: { ...problem, fix } };
  }
  const held = survey.addresses.map((each) => each.address);
  const absent = addresses.filter((each) => !held.includes(each));
  if (absent.length === 0) return machine;
  const moved: Finding = {
    code: 'HOST_ADDRESS_CHANGED',
    severity: 'error',
    subject: machineSubject(name),
    message: `${name} no longer has its node address ${absent.join(' and ')}. It has ${held.join(', ')}.`,
    fix: `Certificates and peers know it by that address. Reserve it for the machine in DHCP, or ${replace}.`,
  };
  return { ...machine, problem: moved };
}
