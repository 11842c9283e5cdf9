import { type Problem, SlipwayError } from '../../../model/error.ts';
import { machineSubject } from '../../../model/finding.ts';
import type { BmcSettings } from './bmc.ts';

/** `says` continues "The BMC of NAME at ADDRESS". */
export const bmcError = (
  { machine, address }: Pick<BmcSettings, 'machine' | 'address'>,
  says: string,
  problem: Problem,
): SlipwayError =>
  new SlipwayError(`The BMC of ${machine} at ${address} ${says}`, { ...problem, subject: machineSubject(machine) });

export const loginRefused = (settings: BmcSettings, source: string, text: string): SlipwayError =>
  bmcError(settings, 'refused the user name or the password.', {
    code: 'BMC_LOGIN_FAILED',
    evidence: [{ source, text }],
    fix: `Correct ${settings.loginSource}. A BMC may lock the account for some minutes after several failures.`,
  });

export const silent = (settings: BmcSettings, source: string, text: string): SlipwayError =>
  bmcError(settings, `does not answer over ${source}.`, {
    code: 'BMC_UNREACHABLE',
    evidence: [{ source, text }],
    fix: `Check the address, that this computer has a route to it, and that ${source} is turned on in the BMC.`,
    transient: true,
  });
