import type { BootDevice } from '../../../src/providers/metal/bmc/bmc.ts';

export interface Start {
  /** The one-time choice, which this start has used up, or else `disk`. */
  readonly device: BootDevice;
  /** The URL of the ISO in the virtual drive. */
  readonly media?: string;
}

/** What a BMC switches: a QEMU process, a container, or nothing. */
export interface Chassis {
  isOn(): boolean;
  /** Returns once the power is on, not once the machine has booted. */
  powerOn(start: Start): void | Promise<void>;
  powerOff(): void | Promise<void>;
}

export interface BmcOptions {
  readonly chassis: Chassis;
  /** An address of the test's own namespace. By default loopback. */
  readonly address?: string;
  /** By default a free one. */
  readonly port?: number;
  readonly username?: string;
  readonly password?: string;
}

export const BMC_LOGIN = { username: 'admin', password: 'bmc-s3cret' } as const;

/** A machine that only keeps a list of how it was started. */
export class IdleChassis implements Chassis {
  readonly starts: Start[] = [];
  on = false;

  isOn(): boolean {
    return this.on;
  }

  powerOn(start: Start): void {
    this.starts.push(start);
    this.on = true;
  }

  powerOff(): void {
    this.on = false;
  }
}
