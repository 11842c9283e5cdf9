import type { Task } from '../../../engine/step.ts';
import { codeOf, isTransient } from '../../../model/error.ts';
import { Once } from '../../../util/once.ts';
import type { Bmc, BmcFacts, BootDevice, Power } from './bmc.ts';
import { bmcError } from './errors.ts';
import { switchPower } from './power.ts';
import { eject, findDrives, insert } from './redfish-media.ts';
import { type EthernetInterface, pathOf, type System } from './redfish-resources.ts';
import { RedfishSession, type RedfishSettings } from './redfish-session.ts';

const TARGETS: Readonly<Record<BootDevice, readonly string[]>> = { pxe: ['Pxe'], cd: ['Cd', 'UsbCd'], disk: ['Hdd'] };
/** Their firmware takes a boot choice only together with the mode. */
const WANTS_MODE = /American Megatrends|\bAMI\b|ASRockRack/i;
const RESETS = { on: ['On', 'ForceOn'], off: ['ForceOff'], down: ['GracefulShutdown', 'PushPowerButton'] } as const;

function targetFor({ Boot, Manufacturer, Model }: System, device: BootDevice): string | undefined {
  const offered = Boot?.['BootSourceOverrideTarget@Redfish.AllowableValues'];
  // Supermicro offers both, and on all but one model `Cd` is a drive in the case.
  const isUsb = /supermicro/i.test(Manufacturer ?? '') && !/^ARS-111GL-NHR$/i.test(Model ?? '');
  const targets = isUsb ? TARGETS[device].toReversed() : TARGETS[device];
  return offered ? targets.find((target) => offered.includes(target)) : TARGETS[device][0];
}

/** A machine that is on its way counts as what it was, so that a wait goes on until it has arrived. */
const powerOf = ({ PowerState }: System): Power => (PowerState === 'Off' || PowerState === 'PoweringOn' ? 'off' : 'on');

export class RedfishBmc implements Bmc {
  readonly protocol = 'redfish';
  readonly #session: RedfishSession;
  readonly #paths = new Once<string>();
  readonly #found = new Once<string[]>();
  /** The drive that was last given an ISO. */
  #used: string | undefined;

  constructor(settings: RedfishSettings) {
    this.#session = new RedfishSession(settings);
  }

  /** Throws unless a Redfish service answers. It sends no login. */
  async greet(signal: AbortSignal): Promise<void> {
    await this.#session.root(signal);
  }

  async inspect(signal: AbortSignal): Promise<BmcFacts> {
    const system = await this.#system(signal);
    // These parts may need a licence, or the machine to be on.
    const without = (error: unknown): undefined => {
      signal.throwIfAborted();
      if (isTransient(error)) throw error;
    };
    const macs = (await this.#macs(system, signal).catch(without)) ?? [];
    const [drive] = (await findDrives(this.#session, system, signal).catch(without)) ?? [];
    return {
      power: powerOf(system),
      serial: system.SerialNumber?.trim() || undefined,
      uuid: system.UUID?.toLowerCase(),
      macs,
      bootsFrom: (['pxe', 'cd', 'disk'] as const).filter((each) => targetFor(system, each) && (each !== 'cd' || drive)),
    };
  }

  async power(signal: AbortSignal): Promise<Power> {
    return powerOf(await this.#system(signal));
  }

  async tag(signal: AbortSignal): Promise<string | undefined> {
    const { AssetTag: tag } = await this.#system(signal);
    return tag === undefined ? undefined : (tag ?? '').trim();
  }

  setPower(state: Power, task: Task): Promise<void> {
    return switchPower(this, { settings: this.#session.settings, state }, () => this.#reset(state, task), task);
  }

  shutDown(task: Task): Promise<void> {
    return this.#reset('down', task);
  }

  async bootOnce(device: BootDevice, task: Task): Promise<void> {
    const system = await this.#system(task.signal);
    const target = targetFor(system, device) ?? TARGETS[device][0];
    const mode = WANTS_MODE.test(system.Manufacturer ?? '') && {
      BootSourceOverrideMode: system.Boot?.BootSourceOverrideMode ?? 'UEFI',
    };
    const body = { Boot: { BootSourceOverrideTarget: target, BootSourceOverrideEnabled: 'Once', ...mode } };
    const pending = pathOf(system['@Redfish.Settings']?.SettingsObject);
    let reply = await this.#session.patch(await this.#path(task.signal), body, task);
    if (!reply.ok && pending) reply = await this.#session.patch(pending, body, task);
    this.#session.require(reply, `boot once from ${target}`);
  }

  /** Some BMCs list drives that only their own console can fill, and that refuse all else. */
  async insertMedia(url: string, task: Task): Promise<void> {
    const drives = await this.#drives(task.signal);
    for (const path of drives) {
      try {
        return await insert(this.#session, (this.#used = path), url, task);
      } catch (error) {
        if (path === drives.at(-1) || codeOf(error) !== 'BMC_REFUSED' || isTransient(error)) throw error;
      }
    }
  }

  async ejectMedia(task: Task): Promise<void> {
    const [first = ''] = await this.#drives(task.signal);
    await eject(this.#session, this.#used ?? first, task);
  }

  async setTag(tag: string, task: Task): Promise<void> {
    const reply = await this.#session.patch(await this.#path(task.signal), { AssetTag: tag }, task);
    this.#session.require(reply, 'set the asset tag');
  }

  close(): Promise<void> {
    return this.#session.close();
  }

  async #reset(kind: keyof typeof RESETS, task: Task): Promise<void> {
    const action = (await this.#system(task.signal)).Actions?.['#ComputerSystem.Reset'];
    const offered = action?.['ResetType@Redfish.AllowableValues'];
    const type = RESETS[kind].find((each) => offered?.includes(each) ?? true);
    if (!action?.target || !type) {
      throw bmcError(this.#session.settings, `does not offer the reset ${RESETS[kind][0]}.`, {
        code: 'BMC_UNSUPPORTED',
        fix: 'Update its firmware, or set bmc.protocol to ipmi.',
      });
    }
    this.#session.require(await this.#session.post(action.target, { ResetType: type }, task), `do the reset ${type}`);
  }

  async #macs({ EthernetInterfaces }: System, signal: AbortSignal): Promise<string[]> {
    const macs = new Set<string>();
    for (const path of await this.#session.members(pathOf(EthernetInterfaces), signal)) {
      const card = await this.#session.get<EthernetInterface>(path, signal);
      for (const mac of [card.MACAddress, card.PermanentMACAddress])
        if (mac) macs.add(mac.toLowerCase().replaceAll('-', ':'));
    }
    return [...macs];
  }

  async #system(signal: AbortSignal): Promise<System> {
    return this.#session.get<System>(await this.#path(signal), signal);
  }

  /** Among several systems it never guesses: the wrong one would lose its power. */
  #path(signal: AbortSignal): Promise<string> {
    return this.#paths.get('system', async () => {
      const { settings } = this.#session;
      const all = await this.#session.members(pathOf((await this.#session.root(signal)).Systems), signal);
      const idOf = (path: string): string | undefined => path.split('/').findLast(Boolean);
      const [path, other] = all.filter((each) => settings.system === undefined || idOf(each) === settings.system);
      if (path && !other) return path;
      const says =
        settings.system === undefined ? `manages ${all.length} systems.` : `has no system "${settings.system}".`;
      throw bmcError(settings, says, {
        code: 'BMC_SYSTEM_UNKNOWN',
        fix: all.length > 0 ? `Set bmc.system to one of ${all.map(idOf).join(', ')}.` : 'Check the address.',
      });
    });
  }

  #drives(signal: AbortSignal): Promise<string[]> {
    return this.#found.get('drives', async () => {
      const paths = await findDrives(this.#session, await this.#system(signal), signal);
      if (paths.length > 0) return paths;
      throw bmcError(this.#session.settings, 'has no virtual CD drive.', {
        code: 'BMC_UNSUPPORTED',
        fix: 'Check the licence of the BMC, or set provider.metal.boot.method to pxe.',
      });
    });
  }
}
