import { SlipwayError } from '../../../model/error.ts';
import { SUBJECT } from '../settings.ts';
import type { Xml } from './xml.ts';

/** These pass by themselves. */
const PASSING =
  /^(TaskInProgress|VAppTaskInProgress|ConcurrentAccess|HostCommunication|HostNotReachable|Timedout|NotAuthenticated)$/;

const ADVICE: readonly (readonly [fault: RegExp, code: Uppercase<string>, fix: string])[] = [
  [
    /^InvalidLogin$/,
    'PROVIDER_LOGIN_REFUSED',
    'Check the password, and that the user has a domain, as in ops@vsphere.local.',
  ],
  [
    /^NoPermission$/,
    'PROVIDER_FORBIDDEN',
    "Give the account that privilege. The provider's manual page lists them all.",
  ],
  [/^NoDiskSpace$|^InsufficientStorageSpace$/, 'VSPHERE_DATASTORE_FULL', 'Free some space, or name another datastore.'],
  [/^Insufficient|^NoCompatibleHost$/, 'VSPHERE_NO_CAPACITY', 'Make room on the hosts, or ask for smaller machines.'],
  [/^RuleViolation$/, 'VSPHERE_NO_CAPACITY', 'Bring more hosts up, or set machine.antiAffinity to none.'],
  [/^DuplicateName$/, 'VSPHERE_NAME_TAKEN', 'Rename or remove the other object, or use another folder.'],
  [PASSING, 'PROVIDER_UNAVAILABLE_NOW', 'Repeat the command.'],
];

/** A refusal, at once or as the outcome of a task. `fault` has its type and fields, and `purpose` completes "could not ...". */
export function faultError(purpose: string, fault: Xml | undefined, text: string | undefined): SlipwayError {
  const kind = fault?.kind ?? fault?.name.replace(/Fault$/, '') ?? 'ServerFault';
  const [, code = 'PROVIDER_REFUSED', fix = 'Mend what it names, then repeat the command.'] =
    ADVICE.find(([pattern]) => pattern.test(kind)) ?? [];
  const named = kind === 'NoPermission' ? fault?.text('privilegeId') : fault?.text('invalidProperty');
  const reason = text?.replace(/\s+/g, ' ').trim().replace(/\.$/, '');
  return new SlipwayError(`vCenter could not ${purpose}: ${reason || kind} (${kind}${named ? `, ${named}` : ''}).`, {
    code,
    fix,
    subject: SUBJECT,
    evidence: fault?.all('faultMessage.message').map(({ content }) => ({ source: 'vCenter', text: content })),
    transient: PASSING.test(kind),
    cause: { fault: kind },
  });
}

/** The type of the SOAP fault or the REST error behind an error. */
export const faultOf = (error: unknown): string | undefined =>
  error instanceof SlipwayError ? (error.cause as { fault?: string } | undefined)?.fault : undefined;

/** For `catch`: takes these faults as "nothing", and throws all others. */
export const tolerating =
  (...faults: readonly string[]) =>
  (error: unknown): undefined => {
    if (!faults.includes(faultOf(error) ?? '')) throw error;
    return undefined;
  };

export const notYet = (message: string): SlipwayError =>
  new SlipwayError(message, {
    code: 'PROVIDER_UNAVAILABLE_NOW',
    subject: SUBJECT,
    fix: 'Repeat the command.',
    transient: true,
  });
