import type { Finding } from '../model/finding.ts';
import { isUsable } from './access.ts';
import { readConsole } from './console.ts';
import type { Instance, Signs } from './driver.ts';

const SECOND = 1000;
const MINUTE = 60 * SECOND;

export type Verdict = Pick<Finding, 'code' | 'message' | 'fix'>;

/** One look at a new machine that could not be logged in to. */
export interface Look {
  readonly at: number;
  readonly seen: Instance & Signs;
  /** The code of the login's error. Left out if there was no address to dial. */
  readonly refusal?: string | undefined;
}

const IGNORED_FIX =
  "Use a stock cloud image. One of your own needs cloud-init, enabled, with this provider's datasource, and `cloud-init clean` as its last act.";

/** Follows a new machine's boot, and says when waiting longer cannot help, and why. */
export class BootWatch {
  readonly #slow: boolean;
  /** Since when each condition has held without a break. */
  readonly #since = new Map<string, number>();

  /** A `slow` machine is a server, whose firmware alone may take ten minutes. */
  constructor(slow: boolean = false) {
    this.#slow = slow;
  }

  judge({ at, seen, refusal }: Look): Verdict | undefined {
    const held = (name: string, holds: boolean): number => {
      if (!holds) this.#since.delete(name);
      else if (!this.#since.has(name)) this.#since.set(name, at);
      return holds ? at - (this.#since.get(name) ?? at) : -1;
    };
    const { name } = seen;
    const log = readConsole(seen.console);
    const reported = (seen.guestAddresses ?? log.addresses)?.filter(isUsable);
    const place = reported?.[0] ?? seen.addresses[0] ?? seen.ssh?.host;
    const stranger = refusal === 'SSH_HOST_KEY_CHANGED';
    const unwelcome = refusal === 'SSH_KEY_REFUSED';
    const closed = refusal === 'SSH_REFUSED' || refusal === 'SSH_CONNECTION_CLOSED';
    // A forwarded port is refused by whatever forwards it, whether the machine is up or not.
    const isUp = Boolean(reported?.length) || (!reported && (stranger || unwelcome || (closed && !seen.ssh)));
    const atWork = log.cloudInit === 'running';
    const named = seen.hostname?.split('.')[0] === name.split('.')[0];
    const isRead = seen.userDataRead ?? (named || log.cloudInit === 'finished');

    const waited = held('waiting', true);
    const off = held('off', seen.state !== 'running');
    const up = held('up', isUp);
    const foreign = held('stranger', stranger);
    const refused = held('unwelcome', unwelcome);
    const leaseless = held('leaseless', reported?.length === 0 && (seen.agent === true || log.addresses !== undefined));
    // A fixed address comes with the user data, so a guest that ignores that is never seen at the address.
    const unread = held('unread', !reported && seen.agent === true && seen.userDataRead === false);
    const ignored = (how: string): Verdict => ({
      code: 'USER_DATA_IGNORED',
      message: `${name} has booted${place && isUp ? ` with the address ${place}` : ''}, but its image ignores its user data: ${how}.`,
      fix: IGNORED_FIX,
    });

    if (off >= (this.#slow ? 5 * MINUTE : 30 * SECOND)) {
      const fix = 'See what the provider says of it, and that its image can boot there.';
      return { code: 'MACHINE_STOPPED', message: `${name} was started, and does not run.`, fix };
    }
    // A cloud image has no network configuration but the one that comes with its user data.
    if (leaseless >= 90 * SECOND && seen.userDataRead === false)
      return ignored('it has not fetched it, and so has no address');
    if (leaseless >= 90 * SECOND || (leaseless >= 0 && log.cloudInit === 'finished')) {
      return {
        code: 'NO_DHCP_LEASE',
        message: `${name} has booted, but has no address: it got no DHCP lease, and no fixed address took effect.`,
        fix: 'Check that its network has a DHCP server with free leases, or give addresses under machine.networks.',
      };
    }
    if (log.noDatasource) return ignored('cloud-init found no datasource');
    if (foreign >= 45 * SECOND && !atWork) {
      if (isUp && seen.userDataRead !== true)
        return ignored('sshd shows another host key than the one that it was given');
      return {
        code: 'ADDRESS_CONFLICT',
        message: `What answers at ${place} shows another host key than ${name} was given, so another machine may hold that address.`,
        fix: 'Find out what holds the address, and keep it out of the DHCP range or of machine.networks.',
      };
    }
    if (refused >= 70 * SECOND && !atWork) {
      return {
        code: 'LOGIN_REFUSED',
        message: `${name} has read its user data, but does not let in the account that it sets up.`,
        fix: "Check the image's sshd_config for AllowUsers, AllowGroups and AuthorizedKeysFile. The account is slipway.",
      };
    }
    const mute = refusal !== undefined && !stranger && !unwelcome;
    if (mute && up >= 70 * SECOND && !atWork && !isRead && !this.#slow && (closed || seen.userDataRead === false))
      return ignored('nothing shows that cloud-init has run, and sshd does not answer');
    if (mute && unread >= 70 * SECOND && !atWork && !this.#slow)
      return ignored('its guest agent runs, but cloud-init has not reported, and it does not answer at its address');
    if (mute && !closed && up >= 3 * MINUTE && !atWork) {
      return {
        code: 'MACHINE_UNREACHABLE',
        message: `${name} is up with the address ${place}, but its SSH port cannot be reached from here.`,
        fix: "Open port 22 to this computer, or name a jump host under the provider's ssh.jump.",
      };
    }
    if (waited < (this.#slow ? 20 : 10) * MINUTE) return undefined;
    if (atWork || isUp) {
      const where = atWork ? 'cloud-init has not finished' : 'sshd has not started';
      return { code: 'BOOT_STALLED', message: `${name} is stuck in its boot: ${where}.`, fix: 'Read its console.' };
    }
    return {
      code: 'MACHINE_SILENT',
      message: `${name} is powered on, and gives no sign of life${seen.agent === false ? ': no guest agent reports' : ''}.`,
      fix: `Read its console. Check that the image boots there${seen.agent === false ? ' and has the guest agent' : ''}, and that this computer can reach its network.`,
    };
  }
}
