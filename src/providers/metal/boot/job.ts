import type { Task } from '../../../engine/step.ts';
import type { Evidence, Finding } from '../../../model/finding.ts';

/** What network boot needs to know of a machine of the inventory. */
export interface Server {
  readonly name: string;
  /** In lower case, with colons. */
  readonly mac: string;
  readonly address?: string | undefined;
  readonly prefixLength?: number | undefined;
  readonly gateway?: string | undefined;
  readonly vlan?: number | undefined;
  /** A path in /dev, `serial:...` or `wwn:...`. Without one the machine must have exactly one fixed disk. */
  readonly disk?: string | undefined;
}

export interface DiskImage {
  /** An http, https or file URL of a raw image, plain or compressed with gzip, xz, zstd or bzip2. */
  readonly url: string;
  /** `sha256:...` or `sha512:...`, of the file as it is served. */
  readonly checksum?: string | undefined;
}

/** The three documents of cloud-init's NoCloud source. */
export interface Seed {
  readonly userData: string;
  readonly metaData: string;
  readonly networkConfig: string;
}

/** What the machine must say of itself before its disk is touched: from its BMC, or from an earlier `Outcome`. */
export interface Identity {
  readonly uuid?: string | undefined;
  readonly serial?: string | undefined;
  readonly diskSerial?: string | undefined;
}

export interface Outcome extends Identity {
  readonly firmware: 'bios' | 'uefi';
  /** The disk that was written, as the installer's kernel named it. */
  readonly disk: string;
  /** Like `diskSerial`, it is set only if no other disk of the machine has it. */
  readonly diskWwn?: string | undefined;
  /** The address that the installer spoke from. */
  readonly address?: string | undefined;
}

interface Common {
  readonly server: Server;
  readonly expect?: Identity | undefined;
  /** Somebody has yet to press the button, so the wait for its first sign of life has no limit but the task's. */
  readonly byHand?: boolean | undefined;
  /** Runs when the disk is finished, and the machine waits for it: the moment to record that, and to eject the ISO. */
  finish?(outcome: Outcome): Promise<void>;
}

/** An installation ends with a restart from the disk. A wipe fills the whole disk with zeros, and powers off. */
export type Job = Common &
  ({ readonly kind: 'install'; readonly image: DiskImage; readonly seed: Seed } | { readonly kind: 'wipe' });

/** A machine that gets the installer when it next boots. */
export interface Armed {
  /** For virtual media, when the method is `iso`. It holds the token, so it is not for logs. */
  readonly isoUrl?: string | undefined;
  /** Shows each stage as progress, and names the cause of a stall or failure. However it ends, it disarms. */
  done(task: Task): Promise<Outcome>;
  /** For when the machine could not be powered on. */
  disarm(): void;
}

/** Answers only machines that are armed. It opens no port until the first one is. */
export interface BootService {
  /** What would keep these machines from booting the installer. Changes nothing. */
  check(servers: readonly Server[], signal: AbortSignal): Promise<Finding[]>;
  /** Reads the first bytes: is the image there, and of a kind that can be written to a disk? */
  checkImage(image: DiskImage, signal: AbortSignal): Promise<Finding[]>;
  /** The slow part of `arm`, ahead of time: gets the installer, and fetches and verifies the images. */
  prepare(images: readonly DiskImage[], task: Task): Promise<void>;
  /** Call it before powering the machine on. */
  arm(job: Job, task: Task): Promise<Armed>;
  /** The stages that the machine has passed in this run. */
  evidence(name: string): Evidence[];
  close(): Promise<void>;
}
