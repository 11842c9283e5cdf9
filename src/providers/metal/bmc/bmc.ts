import type { Task } from '../../../engine/step.ts';

export type Power = 'on' | 'off';
export type BootDevice = 'pxe' | 'cd' | 'disk';

/** What a BMC says of its machine. What it does not say is left out. */
export interface BmcFacts {
  readonly power: Power;
  readonly serial?: string;
  readonly uuid?: string;
  /** Of the interfaces that the BMC knows, which often leaves out added cards. */
  readonly macs: readonly string[];
  readonly bootsFrom: readonly BootDevice[];
}

/** One machine's management controller. Every call can be repeated. */
export interface Bmc {
  readonly protocol: 'redfish' | 'ipmi';
  /** Logs in, and changes nothing. */
  inspect(signal: AbortSignal): Promise<BmcFacts>;
  power(signal: AbortSignal): Promise<Power>;
  /** Returns once the machine is in that state. Off cuts the power. */
  setPower(state: Power, task: Task): Promise<void>;
  /** Asks the system to shut down, and does not wait for it. */
  shutDown(task: Task): Promise<void>;
  /** For the next start only. */
  bootOnce(device: BootDevice, task: Task): Promise<void>;
  /** Puts an ISO into the virtual drive, in place of whatever is there. */
  insertMedia?(url: string, task: Task): Promise<void>;
  ejectMedia?(task: Task): Promise<void>;
  /** The asset tag, if the BMC has one, even an empty one. */
  tag?(signal: AbortSignal): Promise<string | undefined>;
  setTag?(tag: string, task: Task): Promise<void>;
  /** Ends the login, since BMCs allow few. It never throws. */
  close(): Promise<void>;
}

export interface BmcSettings {
  /** The machine's name in the inventory, for messages. */
  readonly machine: string;
  readonly address: string;
  readonly port?: number | undefined;
  readonly username: string;
  readonly password: string;
  /** Where the login came from: "row 3 of hardware.csv". */
  readonly loginSource: string;
}
