import type { Socket } from 'node:dgram';
import type { Server as HttpServer } from 'node:http';
import type { Installer } from '../../../release/installer/index.ts';
import type { Environment } from '../../../util/process.ts';
import type { Attempt } from './attempt.ts';
import { portError } from './check.ts';
import { type Broadcast, watchDhcp } from './dhcp-watch.ts';
import { Dnsmasq } from './dnsmasq.ts';
import { serve, stopServing } from './http.ts';
import type { Site } from './site.ts';

/** All that has a port open, and passes what it hears to the attempt that it concerns. */
export class Listeners {
  readonly #attempts: Attempt[] = [];
  /** TFTP knows a machine only by its address. */
  readonly #macs = new Map<string, string>();
  #http: HttpServer | undefined;
  #watch: Socket | undefined;
  #dnsmasq: Dnsmasq | undefined;

  static async open(site: Site, installer: Installer, env: Environment): Promise<Listeners> {
    const it = new Listeners();
    const refuse = (port: string) => (error: unknown) => Promise.reject(portError(port, error));
    try {
      it.#http = await serve({ site, installer, attempts: it.#attempts }).catch(refuse(`TCP ${site.port}`));
      if (site.mode === 'iso') return it;
      it.#watch = await watchDhcp((broadcast) => it.#hear(broadcast)).catch(refuse('UDP 67'));
      it.#dnsmasq = await Dnsmasq.start({
        site,
        env,
        ipxe: installer.ipxe,
        // After the broadcast that the line is about, should both have come at once.
        onLine: (line) => setImmediate(() => it.#read(line)),
        onEnd: (error) => it.#live().forEach((attempt) => attempt.isSpent || attempt.end(error)),
      });
      return it;
    } catch (error) {
      await it.close();
      throw error;
    }
  }

  #live(): Attempt[] {
    return this.#attempts.filter(({ ended }) => !ended.aborted);
  }

  #find(mac: string | undefined): Attempt | undefined {
    return this.#live().find(({ job }) => job.server.mac === mac);
  }

  #hear(broadcast: Broadcast): void {
    const own = this.#find(broadcast.mac);
    own?.hear(broadcast);
    if (own && broadcast.address) this.#macs.set(broadcast.address, broadcast.mac);
    // One that has just been installed may try the network before its disk.
    const isKnown = this.#attempts.some(({ job }) => job.server.mac === broadcast.mac);
    if (broadcast.pxe && !isKnown) for (const attempt of this.#live()) attempt.hearStranger(broadcast);
  }

  #read(line: string): void {
    const [, kind, address, mac] = /\b(DHCPOFFER|DHCPACK|PXE)\(\S+\) (?:([\d.]+) )?([\da-f:]{17})\b/.exec(line) ?? [];
    const attempt = this.#find(mac);
    if (attempt && mac) {
      attempt.seen.answered = true;
      if (address) this.#macs.set(address, mac);
      // Behind a relay there is no broadcast to overhear.
      if (attempt.seen.own.length === 0) attempt.reach(kind === 'DHCPACK' ? 'addressed' : 'asked');
    }
    const fetcher = /\bsent \S+ to ([\d.]+)$/.exec(line)?.[1];
    if (fetcher) this.#find(this.#macs.get(fetcher))?.reach('loader');
  }

  async #tell(): Promise<void> {
    await this.#dnsmasq?.answer(this.#live().map(({ job }) => job.server));
  }

  /** Answers the attempt's machine from now until the attempt ends. It takes the place of an earlier one. */
  async add(attempt: Attempt, superseded: Error): Promise<void> {
    this.#find(attempt.job.server.mac)?.end(superseded);
    this.#attempts.push(attempt);
    // Should this fail, dnsmasq has stopped and answers nobody.
    attempt.ended.addEventListener('abort', () => void this.#tell().catch(() => undefined));
    await this.#tell().catch((error: unknown) => {
      attempt.end(error);
      throw error;
    });
  }

  async close(): Promise<void> {
    this.#watch?.close();
    await Promise.all([this.#http && stopServing(this.#http), this.#dnsmasq?.stop()]);
  }
}
