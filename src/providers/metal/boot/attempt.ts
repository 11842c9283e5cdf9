import { randomBytes } from 'node:crypto';
import type { Task } from '../../../engine/step.ts';
import { codeOf, SlipwayError } from '../../../model/error.ts';
import { type Evidence, machineSubject } from '../../../model/finding.ts';
import { formatDuration } from '../../../util/duration.ts';
import { printable } from '../../../util/printable.ts';
import type { Broadcast } from './dhcp-watch.ts';
import { installerError } from './failures.ts';
import type { Fetched } from './image.ts';
import type { Job, Outcome } from './job.ts';
import { chooseDisk, confirmIdentity } from './judge.ts';
import { parseFacts, STAGES } from './protocol.ts';
import type { Site } from './site.ts';
import { type Sightings, stallOf, type Step, STEPS } from './stalls.ts';

/** One machine's way from being armed to a finished disk. */
export class Attempt {
  readonly token: string = randomBytes(16).toString('hex');
  readonly seen: Sightings = { step: 'armed', own: [], strangers: new Map(), answered: false, restarted: false };
  readonly job: Job;
  readonly image: Fetched | undefined;
  readonly #site: Site;
  readonly #minuteMs: number;
  readonly #ending = new AbortController();
  readonly #trail: string[] = [];
  readonly #armedAt = Date.now();
  #movedAt = Date.now();
  #detail = '';
  #isoBytes = 0;
  #secret: string | undefined;
  #helloAt: number | undefined;
  #outcome: Outcome | undefined;
  #seedGiven = false;
  #finishing: Promise<void> | undefined;
  #finished = false;

  constructor(site: Site, job: Job, image: Fetched | undefined, minuteMs: number) {
    this.#site = site;
    this.job = job;
    this.image = image;
    this.#minuteMs = minuteMs;
  }

  /** Aborts when the attempt has ended, well or badly. */
  get ended(): AbortSignal {
    return this.#ending.signal;
  }

  get isSpent(): boolean {
    return this.#secret !== undefined || this.ended.aborted;
  }

  /** The machine has passed its checks, and may have the image and the seed. */
  get isAtWork(): boolean {
    return this.#outcome !== undefined && !this.ended.aborted;
  }

  end(reason: unknown): void {
    this.#ending.abort(reason);
  }

  evidence(): Evidence[] {
    return [{ source: 'network boot', text: this.#trail.join('\n') || 'nothing has been seen of it' }];
  }

  /** Only something new counts as movement, so a machine that boots in circles stalls. */
  reach(step: Step, detail: string = ''): void {
    const gain = STEPS.indexOf(step) - STEPS.indexOf(this.seen.step);
    if (gain < 0 || (gain === 0 && detail === this.#detail) || this.ended.aborted) return;
    [this.seen.step, this.#detail, this.#movedAt] = [step, detail, Date.now()];
    if (gain === 0) return;
    this.#trail.push(
      `${formatDuration(Date.now() - this.#armedAt)}: ${stallOf(this.#site, this.job, this.seen).doing}`,
    );
  }

  readIso(bytes: number, installerBytes: number): void {
    this.#isoBytes += bytes;
    this.reach(
      this.#isoBytes < installerBytes ? 'script' : 'loaded',
      `${Math.floor(this.#isoBytes / 2 ** 20)} MiB read`,
    );
  }

  hear(broadcast: Broadcast): void {
    this.seen.own.push(broadcast);
    this.seen.own.splice(0, this.seen.own.length - 16);
    if (broadcast.pxe) this.reach(broadcast.server ? 'addressed' : 'asked');
  }

  hearStranger(broadcast: Broadcast): void {
    const { strangers, step } = this.seen;
    if (step !== 'armed' || strangers.has(broadcast.mac) || strangers.size >= 32) return;
    const { minutes } = stallOf(this.#site, this.job, this.seen);
    strangers.set(broadcast.mac, broadcast);
    if (stallOf(this.#site, this.job, this.seen).minutes < minutes) this.#movedAt = Date.now();
  }

  /** Whether the caller is the one installer that the token belongs to. The first hello decides which that is. */
  admits(secret: string, isHello: boolean): boolean {
    if (isHello && !this.isSpent) this.#secret = secret;
    if (secret === this.#secret) return true;
    if (!isHello) return false;
    // Either of the two may be an impostor, so nothing that the first was given can be trusted.
    const { name } = this.job.server;
    this.end(
      new SlipwayError(`A second installer has presented the token of ${name}.`, {
        code: 'BOOT_TOKEN_REUSED',
        subject: machineSubject(name),
        evidence: this.evidence(),
        fix: 'If the machine restarted, repeat the command. If not, find out what else is on its network.',
      }),
    );
    return false;
  }

  /** The installer's orders, as shell assignments of values that need no quoting. */
  hello(body: string, address: string | undefined): string {
    const { server, expect = {}, kind } = this.job;
    const facts = parseFacts(printable(body));
    this.#helloAt ??= Date.now();
    this.reach('hello');
    try {
      this.ended.throwIfAborted();
      confirmIdentity(server, expect, facts);
      const waitedMinutes = (Date.now() - this.#helloAt) / this.#minuteMs;
      // Controllers show their disks one by one, and the first to appear may not be the only one.
      if (server.disk === undefined && !expect.diskSerial && waitedMinutes < 0.1) return 'order=wait\n';
      const disk = chooseDisk(server, expect, facts, this.image?.size ?? 0);
      const { uuid, serial, firmware } = facts;
      // The volumes of one RAID controller, or the namespaces of one NVMe drive, may share a serial number.
      const own = (key: 'serial' | 'wwn'): string =>
        facts.disks.filter((each) => each[key] === disk[key]).length === 1 ? disk[key] : '';
      const marks = Object.entries({ uuid, serial, diskSerial: own('serial'), diskWwn: own('wwn') });
      const known = Object.fromEntries(marks.filter(([, value]) => value));
      this.#outcome = { ...known, firmware, address, disk: `/dev/${disk.name}` };
      const image = this.image ? `compression=${this.image.compression}\nsha256=${this.image.sha256}\n` : '';
      return `order=${kind}\ndisk=${disk.name}\n${image}`;
    } catch (error) {
      if (codeOf(error) === 'DISK_MISSING' && Date.now() - this.#helloAt < this.#minuteMs / 2) return 'order=wait\n';
      this.end(error);
      return `order=stop\nreason=${codeOf(error) ?? 'CANCELLED'}\n`;
    }
  }

  takeSeed(): boolean {
    if (this.#seedGiven || !this.isAtWork) return false;
    return (this.#seedGiven = true);
  }

  /** Whether the report is in order. That of `done` may be repeated, as its answer can get lost. */
  async report(body: string): Promise<boolean> {
    const [first = '', ...rest] = printable(body).split('\n');
    const [word, ...words] = first.split(' ');
    const outcome = this.#outcome;
    if (word === 'done' && this.#finishing) return this.#finishing.then(() => this.#finished);
    if (!outcome || this.ended.aborted) return false;
    if (word === 'failed') {
      this.end(installerError(this.job, outcome.disk, words[0] ?? '', rest.join('\n').trim()));
      return true;
    }
    const stage = STAGES.find((each) => each === word);
    if (!stage || (stage === 'done' && this.job.kind === 'install' && !this.#seedGiven)) return false;
    this.reach(stage, words.join(' ').slice(0, 40));
    if (stage !== 'done') return true;
    const finish = async (): Promise<void> => {
      await this.job.finish?.(outcome);
      this.#finished = true;
    };
    this.#finishing = finish().catch((error: unknown) => this.end(error));
    await this.#finishing;
    this.end(undefined);
    return this.#finished;
  }

  #look(task: Task): void {
    const { code, doing, cause, fix, minutes, evident } = stallOf(this.#site, this.job, this.seen);
    const [idle, limit] = [Date.now() - this.#movedAt, minutes * this.#minuteMs];
    const hint = evident || idle > limit / 3 ? `: ${cause}` : '';
    task.progress(`${doing}${this.#detail && `, ${this.#detail}`}${hint}`);
    if (idle < limit || (this.job.byHand && this.seen.step === 'armed')) return;
    const { name } = this.job.server;
    const message = `${name} has stalled for ${formatDuration(idle)}: ${cause}.`;
    this.end(new SlipwayError(message, { code, subject: machineSubject(name), evidence: this.evidence(), fix }));
  }

  async done(task: Task): Promise<Outcome> {
    const cancel = (): void => this.end(task.signal.reason);
    let shown = '';
    const progress = (detail: string): void => void (detail === shown || task.progress((shown = detail)));
    // Powering on may have taken a while, and was no fault of the machine's.
    this.#movedAt = Date.now();
    const timer = setInterval(() => this.#look({ ...task, progress }), Math.min(500, this.#minuteMs / 4));
    task.signal.addEventListener('abort', cancel);
    if (task.signal.aborted) cancel();
    if (!this.ended.aborted) await new Promise((resolve) => this.ended.addEventListener('abort', resolve));
    clearInterval(timer);
    task.signal.removeEventListener('abort', cancel);
    if (this.#finished && this.#outcome) return this.#outcome;
    throw this.ended.reason;
  }
}
