import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { chmod, copyFile, mkdir, mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import ipaddr from 'ipaddr.js';
import { SlipwayError } from '../../../model/error.ts';
import type { Installer } from '../../../release/installer/index.ts';
import { nthAddress, prefixOf } from '../../../util/cidr.ts';
import { forPrograms } from '../../../util/confined.ts';
import { writeAtomically } from '../../../util/files.ts';
import { type Environment, findProgram } from '../../../util/process.ts';
import type { Server } from './job.ts';
import { baseUrl, BOOT, FIELD, type Site } from './site.ts';

export const findDnsmasq = (env: Environment): string | undefined =>
  findProgram('dnsmasq', { PATH: `${env['PATH'] ?? ''}:/usr/sbin:/sbin` });

const LOADERS = { bios: 'undionly.kpxe', uefi: 'snponly.efi' } as const;
const CLIENTS = [
  { architecture: 0, service: 'x86PC', firmware: 'bios' },
  { architecture: 7, service: 'BC_EFI', firmware: 'uefi' },
  { architecture: 9, service: 'X86-64_EFI', firmware: 'uefi' },
] as const;

function dnsmasqConfig(site: Site, folder: string): string {
  const script = `${baseUrl(site)}/boot.ipxe`;
  const ranges = site.subnets.flatMap((cidr, index) => {
    const mask = ipaddr.IPv4.subnetMaskFromPrefixLength(prefixOf(cidr)).toString();
    if (site.mode === 'proxy') return [`dhcp-range=${nthAddress(cidr, 0)},proxy,${mask}`];
    const router = site.routers.get(cidr);
    return [
      `dhcp-range=set:net${index},${nthAddress(cidr, 0)},static,${mask},1h`,
      // Without the empty option, dnsmasq would name this computer as the router.
      `dhcp-option=tag:net${index},option:router${router ? `,${router}` : ''}`,
    ];
  });
  const files =
    site.mode === 'proxy'
      ? CLIENTS.flatMap(({ service, firmware }) => [
          `pxe-service=tag:!ipxe,${service},Slipway,${LOADERS[firmware]}`,
          `pxe-service=tag:ipxe,${service},Slipway,${script}`,
        ])
      : [
          ...CLIENTS.map(
            ({ architecture, firmware }) => `dhcp-match=set:${firmware},option:client-arch,${architecture}`,
          ),
          ...Object.entries(LOADERS).map(([firmware, file]) => `dhcp-boot=tag:!ipxe,tag:${firmware},${file}`),
          `dhcp-boot=tag:ipxe,${script}`,
        ];
  return [
    ...'port=0 bind-interfaces except-interface=lo no-ping leasefile-ro pid-file log-facility=- enable-tftp'.split(' '),
    `interface=${site.interface}`,
    `tftp-root=${join(folder, 'tftp')}`,
    `dhcp-hostsfile=${join(folder, 'hosts')}`,
    'dhcp-ignore=tag:!known',
    'dhcp-userclass=set:ipxe,iPXE',
    ...ranges,
    ...files,
    '',
  ].join('\n');
}

/** A line on standard input rereads the list of hosts. Its end stops dnsmasq, so that none outlives a Slipway that is killed. */
const KEEPER = `"$1" --keep-in-foreground --conf-file="$2/config" </dev/null &
exec 2>/dev/null
while read -r _; do kill -HUP $!; done
kill $!
wait
rm -rf "$2"`;

export interface DnsmasqOptions {
  readonly site: Site;
  readonly env: Environment;
  readonly ipxe: Installer['ipxe'];
  onLine(line: string): void;
  /** It has ended without being asked to. */
  onEnd(error: SlipwayError): void;
}

/** DHCP or proxy-DHCP, and TFTP, for the machines that it is told of and no others. */
export class Dnsmasq {
  readonly #keeper: ChildProcessWithoutNullStreams;
  readonly #options: DnsmasqOptions;
  readonly #folder: string;
  readonly #closed: Promise<unknown>;
  #turn: Promise<unknown>;
  #waiting: { resolve(): void; reject(error: Error): void } | undefined;
  #failure: SlipwayError | undefined;

  private constructor(options: DnsmasqOptions, folder: string) {
    this.#options = options;
    this.#folder = folder;
    const program = findDnsmasq(options.env) ?? 'dnsmasq';
    const env = { ...forPrograms(options.env), LC_ALL: 'C' };
    this.#keeper = spawn('/bin/sh', ['-c', KEEPER, 'sh', program, folder], { env, detached: true });
    this.#closed = new Promise((resolve) => this.#keeper.on('close', resolve));
    this.#keeper.stdin.on('error', () => undefined);
    this.#turn = this.#reread();
    let recent: string[] = [];
    createInterface({ input: this.#keeper.stderr })
      .on('line', (line) => {
        recent = [...recent.slice(-4), line];
        if (line.endsWith(`read ${join(folder, 'hosts')}`)) this.#waiting?.resolve();
        options.onLine(line);
      })
      .on('close', () => {
        this.#failure = new SlipwayError(`dnsmasq has stopped, so nothing answers on ${options.site.interface}.`, {
          code: 'BOOT_DNSMASQ',
          subject: BOOT,
          evidence: [{ source: 'dnsmasq', text: recent.join('\n').trim() }],
          fix: `Run as root, with no other DHCP or TFTP server on that interface. Or set ${FIELD}.method to iso.`,
        });
        this.#waiting?.reject(this.#failure);
        if (!this.#keeper.stdin.writableEnded) options.onEnd(this.#failure);
      });
  }

  static async start(options: DnsmasqOptions): Promise<Dnsmasq> {
    // dnsmasq gives up root, and must still read these. None of it is secret.
    const folder = await mkdtemp(join(tmpdir(), 'slipway-boot-'));
    await mkdir(join(folder, 'tftp'));
    for (const firmware of ['bios', 'uefi'] as const) {
      await copyFile(options.ipxe[firmware].path, join(folder, 'tftp', LOADERS[firmware]));
    }
    for (const path of ['', 'tftp', ...Object.values(LOADERS).map((file) => `tftp/${file}`)]) {
      await chmod(join(folder, path), 0o755);
    }
    const texts = { config: dnsmasqConfig(options.site, folder), hosts: '' };
    for (const [name, text] of Object.entries(texts)) await writeAtomically(join(folder, name), text, { mode: 0o644 });
    const dnsmasq = new Dnsmasq(options, folder);
    await dnsmasq.#turn.catch(async (error: unknown) => {
      await dnsmasq.stop();
      throw error;
    });
    return dnsmasq;
  }

  #reread(): Promise<void> {
    return new Promise((resolve, reject) => (this.#waiting = { resolve, reject }));
  }

  /** Returns once dnsmasq answers exactly these machines. */
  answer(servers: readonly Server[]): Promise<void> {
    // No tags here: dnsmasq 2.90 crashes when it rereads a host whose tag it has used.
    const line = ({ mac, address }: Server): string =>
      this.#options.site.mode === 'proxy' ? `${mac}\n` : `${mac},${address}\n`;
    const update = async (): Promise<void> => {
      await writeAtomically(join(this.#folder, 'hosts'), servers.map(line).join(''), { mode: 0o644 });
      if (this.#failure) throw this.#failure;
      const read = this.#reread();
      this.#keeper.stdin.write('\n');
      await read;
    };
    const turn = this.#turn.then(update, update);
    this.#turn = turn;
    return turn;
  }

  async stop(): Promise<void> {
    await this.#turn.catch(() => undefined);
    this.#keeper.stdin.end();
    await this.#closed;
  }
}
