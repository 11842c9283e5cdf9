import { join } from 'node:path';
import type { Task } from '../../../engine/step.ts';
import { findingOf, refuseOnErrors, SlipwayError } from '../../../model/error.ts';
import { type Evidence, type Finding, machineSubject } from '../../../model/finding.ts';
import type { Installer } from '../../../release/installer/index.ts';
import { Once } from '../../../util/once.ts';
import { Attempt } from './attempt.ts';
import { computerFindings, serverFindings, settingFindings } from './check.ts';
import { checkImage, type Fetched, fetchImage, type Route } from './image.ts';
import type { Armed, BootService, DiskImage, Job, Server } from './job.ts';
import { Listeners } from './listeners.ts';
import { baseUrl, BOOT, type Settings, type Site, siteOf } from './site.ts';

export interface BootOptions {
  readonly settings: Settings;
  /** The whole inventory. */
  readonly servers: readonly Server[];
  /** To the images. */
  readonly route: Route;
  readonly cacheDirectory: string;
  readonly installer: { check(): Promise<Finding[]>; ensure(task: Task): Promise<Installer> };
  /** The unit of all waits. */
  readonly minuteMs?: number;
}

const calledOff = ({ name }: Server): SlipwayError =>
  new SlipwayError(`The network boot of ${name} was called off.`, {
    code: 'BOOT_CALLED_OFF',
    subject: machineSubject(name),
    fix: 'Repeat the command.',
  });

export class Boot implements BootService {
  readonly #options: BootOptions;
  readonly #sites = new Once<Site>();
  readonly #installers = new Once<Installer>();
  readonly #images = new Once<Fetched>();
  readonly #opened = new Once<Listeners>();
  readonly #attempts = new Map<string, Attempt>();
  readonly #closers: (() => Promise<void>)[] = [];

  constructor(options: BootOptions) {
    this.#options = options;
  }

  #site(): Promise<Site> {
    return this.#sites.get('', () => siteOf(this.#options.settings, this.#options.servers));
  }

  #installer(task: Task): Promise<Installer> {
    return this.#installers.get('', () => this.#options.installer.ensure(task));
  }

  #image(image: DiskImage, task: Task): Promise<Fetched> {
    return this.#images.get(`${image.checksum} ${image.url}`, async () => {
      const fetched = await fetchImage(image, this.#options.route, join(this.#options.cacheDirectory, 'images'), task);
      this.#closers.push(() => fetched.file.close());
      return fetched;
    });
  }

  async check(servers: readonly Server[]): Promise<Finding[]> {
    if (servers.length === 0) return [];
    const { settings, installer, route } = this.#options;
    const ofSite = async (site: Site): Promise<Finding[]> => [
      ...settingFindings(settings, site),
      ...servers.flatMap((server) => serverFindings(site, server)),
      // Once a machine has been armed, the ports are this service's own.
      ...(this.#attempts.size > 0 ? [] : await computerFindings(site, route.env)),
    ];
    return [
      ...(await this.#site().then(ofSite, (error: unknown) => [findingOf(error, BOOT)])),
      ...(await installer.check()),
    ];
  }

  checkImage(image: DiskImage, signal: AbortSignal): Promise<Finding[]> {
    return checkImage(image, this.#options.route, signal);
  }

  async prepare(images: readonly DiskImage[], task: Task): Promise<void> {
    for (const image of images) await this.#image(image, task);
    await this.#installer(task);
  }

  async arm(job: Job, task: Task): Promise<Armed> {
    const { settings, route, minuteMs = 60_000 } = this.#options;
    const site = await this.#site();
    // `delete` runs no check first.
    refuseOnErrors([...settingFindings(settings, site), ...serverFindings(site, job.server)]);
    const image = job.kind === 'install' ? await this.#image(job.image, task) : undefined;
    const installer = await this.#installer(task);
    const listeners = await this.#opened.get('', async () => {
      const opened = await Listeners.open(site, installer, route.env);
      this.#closers.unshift(() => opened.close());
      return opened;
    });
    const attempt = new Attempt(site, job, image, minuteMs);
    this.#attempts.set(job.server.name, attempt);
    await listeners.add(attempt, calledOff(job.server));
    return {
      isoUrl: site.mode === 'iso' ? `${baseUrl(site)}/m/${attempt.token}/installer.iso` : undefined,
      done: (waiting) => attempt.done(waiting),
      disarm: () => attempt.end(calledOff(job.server)),
    };
  }

  evidence(name: string): Evidence[] {
    return this.#attempts.get(name)?.evidence() ?? [];
  }

  async close(): Promise<void> {
    for (const attempt of this.#attempts.values()) attempt.end(calledOff(attempt.job.server));
    for (const close of this.#closers.splice(0)) await close();
  }
}
