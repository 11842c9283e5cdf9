import { type Finding, machineSubject } from '../../model/finding.ts';
import type { Machine, MachineRequest } from '../provider.ts';
import { addressChooser, type Choice, type Wanted } from './addresses.ts';
import type { Survey } from './survey.ts';

export type Sighting = { readonly request: MachineRequest } & (
  { readonly survey: Survey; readonly problem?: undefined } | { readonly survey?: undefined; readonly problem: Finding }
);

export const problemOf = (
  { name, host }: MachineRequest,
  code: Uppercase<string>,
  message: string,
  fix: string,
): Finding => ({
  code,
  severity: 'error',
  subject: machineSubject(name),
  message: `${name} (${host?.address}) ${message}`,
  fix,
});

function objectionTo(
  request: MachineRequest,
  survey: Survey,
  { addresses, absent }: Choice,
  { families }: Wanted,
): Finding | undefined {
  const held = `It has ${survey.addresses.map(({ address, device }) => `${address} on ${device}`).join(', ') || 'no address that `ip address` shows'}.`;
  if (absent.length > 0) {
    return request.addresses
      ? problemOf(
          request,
          'HOST_ADDRESS_CHANGED',
          `no longer has its node address ${absent.join(' and ')}. ${held}`,
          'Give the address back to it: certificates and peers know it by that address.',
        )
      : problemOf(
          request,
          'HOST_ADDRESS_MISSING',
          `does not have the node address ${absent.join(' and ')}. ${held}`,
          'Correct nodeAddresses in its entry.',
        );
  }
  const lacking = families.find((_, index) => addresses[index] === undefined)?.replace('ip', 'IP');
  return lacking
    ? problemOf(
        request,
        'HOST_ADDRESS_MISSING',
        `has no ${lacking} address of its own, which network.pods asks for. ${held}`,
        `Give it one, name one under nodeAddresses, or take the ${lacking} ranges out of the spec.`,
      )
    : undefined;
}

/** Hosts as machines. One that answers is running, even if it has a problem: it can still be entered and reset. */
export function machinesOf(sightings: readonly Sighting[], wanted: Wanted): Machine[] {
  const choose = addressChooser(
    sightings.flatMap(({ survey }) => survey ?? []),
    wanted,
  );
  const firstSeen = new Map<string, MachineRequest>();
  return sightings.map(({ request, survey, problem: outage }): Machine => {
    const { name, addresses: recorded } = request;
    const unreachable = (problem: Finding): Machine => ({
      name,
      identity: '',
      addresses: recorded ?? [],
      state: 'unreachable',
      problem,
    });
    if (!survey) return unreachable(outage);
    const { identity } = survey;
    if (!identity)
      return unreachable(
        problemOf(request, 'HOST_WITHOUT_IDENTITY', 'has no /etc/machine-id.', 'Run systemd-machine-id-setup on it.'),
      );
    // Another machine in its place is reported as that by the caller.
    if (request.identity && request.identity !== identity) return { name, identity, addresses: [], state: 'running' };
    const choice = choose(survey, recorded ?? request.host?.nodeAddresses ?? []);
    const twin = firstSeen.get(identity);
    if (!twin) firstSeen.set(identity, request);
    const problem = twin
      ? problemOf(
          request,
          'HOST_LISTED_TWICE',
          `has the same identity as ${twin.name} (${twin.host?.address}).`,
          'List each host once. If it is a clone, empty its /etc/machine-id and reboot it.',
        )
      : objectionTo(request, survey, choice, wanted);
    return {
      name,
      identity,
      addresses: recorded ?? choice.addresses.flatMap((address) => address ?? []),
      state: 'running',
      ...(problem && { problem }),
    };
  });
}
