import type { Task } from '../../../engine/step.ts';
import type { SlipwayError } from '../../../model/error.ts';
import { type Environment, lastLines, type Output, run } from '../../../util/process.ts';
import type { Bmc, BmcFacts, BmcSettings, BootDevice, Power } from './bmc.ts';
import { bmcError, loginRefused, silent } from './errors.ts';
import { switchPower } from './power.ts';

export interface IpmiSettings extends BmcSettings {
  readonly cipherSuite?: number | undefined;
  readonly legacyBoot?: boolean | undefined;
  readonly env: Environment;
}

/** Left to itself, ipmitool spends ten seconds on a BMC that does not list its suites. */
const SUITES = [17, 3];
const DEVICES: Readonly<Record<BootDevice, string>> = { pxe: 'pxe', cd: 'cdrom', disk: 'disk' };

// Every failed login ends in the same line. Only the lines that -v adds tell the causes apart.
const WRONG_SUITE = /open session response.*(algorithm|cipher suite)|Unsupported cipher suite/i;
const WRONG_LOGIN = /RAKP 2 HMAC is invalid|unauthorized name|password is longer|Username is too long/i;
const WRONG_ROLE = /(unauthorized|invalid) role|privilege/i;
const NO_ANSWER =
  /Authentication Capabilities|no response|Address lookup|Could not open socket|insufficient resources/i;
/** Completion codes that pass by themselves. */
const BUSY = /Node busy|Timeout|Out of space|BMC initialization in progress/;

/** IPMI 2.0 through ipmitool. */
export class IpmiBmc implements Bmc {
  readonly protocol = 'ipmi';
  readonly #settings: IpmiSettings;
  #suites: readonly number[];

  constructor(settings: IpmiSettings) {
    this.#settings = settings;
    this.#suites = settings.cipherSuite === undefined ? SUITES : [settings.cipherSuite];
  }

  async inspect(signal: AbortSignal): Promise<BmcFacts> {
    return { power: await this.power(signal), macs: [], bootsFrom: ['pxe', 'disk'] };
  }

  async power(signal: AbortSignal): Promise<Power> {
    const command = ['chassis', 'power', 'status'];
    const output = await this.#run(command, signal);
    const state = /^Chassis Power is (on|off)$/m.exec(output.stdout)?.[1];
    if (!state) throw this.#failure(command, output);
    return state as Power;
  }

  setPower(state: Power, task: Task): Promise<void> {
    const command = (): Promise<Output> => this.#run(['chassis', 'power', state], task.signal);
    return switchPower(this, { settings: this.#settings, state }, command, task);
  }

  async shutDown({ signal }: Task): Promise<void> {
    await this.#run(['chassis', 'power', 'soft'], signal);
  }

  async bootOnce(device: BootDevice, { signal }: Task): Promise<void> {
    const command = ['chassis', 'bootdev', DEVICES[device], ...(this.#settings.legacyBoot ? [] : ['options=efiboot'])];
    const output = await this.#run(command, signal);
    // Some versions exit with 0 after a refusal.
    if (!output.stdout.includes('Set Boot Device to')) throw this.#failure(command, output);
  }

  async close(): Promise<void> {}

  async #run(command: readonly string[], signal: AbortSignal): Promise<Output> {
    const { address, port = 623, username, password } = this.#settings;
    // ipmitool prefers the first of these to the second.
    const env = { ...this.#settings.env, IPMITOOL_PASSWORD: password, IPMI_PASSWORD: password };
    const [suite, ...others] = this.#suites;
    const target = ['-I', 'lanplus', '-H', address, '-p', String(port), '-C', String(suite), '-U', username, '-E'];
    const output = await run('ipmitool', ['-v', '-N', '2', '-R', '2', ...target, ...command], { env, signal });
    if (output.exitCode === 0) return output;
    if (others.length === 0 || !WRONG_SUITE.test(output.stderr)) throw this.#failure(command, output);
    this.#suites = others;
    return this.#run(command, signal);
  }

  #failure(command: readonly string[], { stdout, stderr }: Output): SlipwayError {
    const settings = this.#settings;
    const text = lastLines(`${stderr}${stdout}`.replace(/^(Loading IANA.*)?\n/gm, ''), 4);
    const evidence = [{ source: 'IPMI', text }];
    if (WRONG_LOGIN.test(text)) return loginRefused(settings, 'IPMI', text);
    if (NO_ANSWER.test(text)) return silent(settings, 'IPMI', text);
    if (WRONG_SUITE.test(text)) {
      const tried = settings.cipherSuite ?? SUITES.join(' and ');
      const fix = "Set bmc.cipherSuite to one that the BMC's IPMI settings allow.";
      return bmcError(settings, `refuses the cipher suite ${tried}.`, { code: 'BMC_CIPHER_REFUSED', evidence, fix });
    }
    if (WRONG_ROLE.test(text)) {
      const fix = 'Give the user the Administrator level for IPMI over LAN.';
      return bmcError(settings, 'gives this user too few rights.', { code: 'BMC_FORBIDDEN', evidence, fix });
    }
    const fix = "Look in the BMC's event log, or restart the BMC, then repeat the command.";
    return bmcError(settings, `refused "${command.join(' ')}".`, {
      code: 'BMC_REFUSED',
      evidence,
      fix,
      transient: BUSY.test(text),
    });
  }
}
