import { type ChildProcess, spawn } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { Agent, request as send } from 'undici';
import { type Backing, type GuestImage, serverCertificate } from '../backed/index.ts';
import { simulatorPath } from './build.ts';
import { fault, Pages } from './pages.ts';

/** The password has what XML, YAML and the storage driver's file each have to escape. */
export const LOGIN = { VSPHERE_USERNAME: 'ops@vsphere.local', VSPHERE_PASSWORD: 'p<a>&"s\\s: #wörd' };

/** Names in the simulator's inventory. DC0_C0 has DRS and DC0_C1 has not. Each has three hosts. */
const PLACE = { datacenter: 'DC0', computeCluster: 'DC0_C0', datastore: 'LocalDS_0', network: 'DC0_DVPG0' };
/** It has a snapshot, a disk of 25 GiB and vApp options. So has the VM `plain-vm`, but for the snapshot. */
export const TEMPLATE = 'cloud-image';

export interface SimulatedVm {
  readonly id: string;
  readonly name: string;
  readonly uuid: string;
  readonly on: boolean;
  readonly template: boolean;
  readonly cloning: boolean;
  readonly vApp: boolean;
  readonly host: string;
  readonly macs: string[] | null;
  readonly extraConfig: Record<string, string>;
}

export interface State {
  readonly vms: SimulatedVm[];
  /** The VM groups and the anti-affinity rules, with their members. */
  readonly rules: string[];
  readonly destroyedVolumes: string[];
}

export interface Settings {
  /** Privileges that the account is said to lack. */
  denied: string[];
  /** Clones stay under way until this is unset. */
  holdClones: boolean;
  freeGiB: number;
}

const SETTINGS: Settings = { denied: [], holdClones: false, freeGiB: 4000 };
const SESSION = /(?<=vmware_soap_session=)[^;]+/;

/** govmomi's simulator behind TLS, with pages, sessions that can expire, and guests that really boot. */
export class SimulatedVcenter {
  readonly tls = serverCertificate();
  readonly thumbprint = new X509Certificate(this.tls.cert).fingerprint256;
  /** The SOAP methods and REST paths that were called. */
  readonly calls: string[] = [];
  /** What the guests of VMs that are started from now on are made of. */
  image: GuestImage | undefined;
  readonly #backing: Backing;
  readonly #process: ChildProcess;
  readonly #origin: string;
  readonly #pages: Pages;
  readonly #agent = new Agent();
  readonly #sessions = new Set<string>();
  readonly #running = new Set<string>();
  readonly #known = new Set<string>();
  readonly #server = createServer(this.tls, (request, response) => {
    this.#handle(request, response).catch(() => response.destroy());
  });
  #turn: Promise<unknown> = Promise.resolve();
  #reported = '';

  private constructor(backing: Backing, child: ChildProcess, address: string, pageSize: number) {
    this.#backing = backing;
    this.#process = child;
    this.#origin = `http://${address}`;
    this.#pages = new Pages(pageSize);
  }

  static async start(backing: Backing, { pageSize = 12 } = {}): Promise<SimulatedVcenter> {
    if (!existsSync(simulatorPath()))
      throw new Error('The simulator is not built. Run the suite with `npm run test:e2e`.');
    const env = { LOGIN: LOGIN.VSPHERE_USERNAME, PASSWORD: LOGIN.VSPHERE_PASSWORD };
    const child = spawn(simulatorPath(), { env, stdio: ['pipe', 'pipe', 'inherit'] });
    const [line] = await Promise.race([once(child.stdout!, 'data'), once(child, 'exit')]);
    if (child.exitCode !== null) throw new Error('The simulator did not start.');
    const vcenter = new SimulatedVcenter(backing, child, String(line).trim(), pageSize);
    await once(vcenter.#server.listen(0, '127.0.0.1'), 'listening');
    await vcenter.set({});
    return vcenter;
  }

  get server(): string {
    return `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** For `spec.provider.vsphere`. */
  get settings(): object {
    return { server: this.server, thumbprint: this.thumbprint, ...PLACE };
  }

  /** Sessions that have been neither ended nor expired. */
  get sessions(): number {
    return this.#sessions.size;
  }

  /** What is left out goes back to its default. */
  async set(settings: Partial<Settings>): Promise<void> {
    await this.#order({ settings: { ...SETTINGS, ...settings } });
  }

  async attachVolume(name: string): Promise<void> {
    await this.#order({ attachVolume: [name] });
  }

  /** Puts a VM's files out of vCenter's reach, or back within it. */
  async toggleLost(name: string): Promise<void> {
    await this.#order({ toggleLost: [name] });
  }

  state(): Promise<State> {
    return this.#order({});
  }

  /** By their names, without those that the simulator starts with. */
  async vms(): Promise<SimulatedVm[]> {
    const made = (await this.state()).vms.filter(({ name }) => name !== TEMPLATE && name !== 'plain-vm');
    return made.toSorted((a, b) => a.name.localeCompare(b.name));
  }

  /** Asks the REST API as an administrator would. */
  async rest<T = any>(path: string, json?: object): Promise<T> {
    const call = async (to: string, method: 'GET' | 'POST', headers: Record<string, string>): Promise<any> => {
      const options = { method, headers, body: JSON.stringify(json), dispatcher: this.#agent };
      const text = await (await send(`${this.#origin}/rest/com/vmware/${to}`, options)).body.text();
      return text && JSON.parse(text).value;
    };
    const session = await call('cis/session', 'POST', { authorization: `Basic ${btoa('administrator:any')}` });
    return call(path, json ? 'POST' : 'GET', { 'vmware-api-session-id': session });
  }

  /** The names of a VM's tags. */
  async tagsOf({ id }: SimulatedVm): Promise<string[]> {
    const object_id = { type: 'VirtualMachine', id };
    const ids = await this.rest<string[] | null>('cis/tagging/tag-association?~action=list-attached-tags', {
      object_id,
    });
    return (
      await Promise.all((ids ?? []).map(async (tag) => (await this.rest(`cis/tagging/tag/id:${tag}`)).name))
    ).toSorted();
  }

  /** One line for each VM, rule, tag, category and library. */
  async inventory(): Promise<string[]> {
    const { vms, rules } = await this.state();
    const kinds = ['cis/tagging/category', 'cis/tagging/tag', 'content/library'];
    const others = await Promise.all(
      kinds.map(async (kind) => ((await this.rest(kind)) ?? []).map((id: string) => `${kind} ${id}`)),
    );
    return [
      ...vms.map(({ id, name, on }) => `vm ${id} ${name} ${on ? 'on' : 'off'}`),
      ...rules,
      ...others.flat(),
    ].toSorted();
  }

  expireSessions(): void {
    this.#sessions.clear();
  }

  async stop(): Promise<void> {
    this.#server.close().closeAllConnections();
    await this.#agent.close();
    const ended = once(this.#process, 'exit');
    this.#process.stdin!.end();
    if (this.#process.exitCode === null) await ended;
  }

  async #order(orders: object): Promise<State> {
    const options = { method: 'POST', body: JSON.stringify(orders), dispatcher: this.#agent } as const;
    return (await send(`${this.#origin}/bed`, options)).body.json() as Promise<State>;
  }

  /** Lets the guests follow their VMs. */
  async #drive(): Promise<void> {
    const { vms } = await this.state();
    // What the backing fails with, it throws when it is stopped.
    const begin = (work: Promise<void>): void => void work.catch(() => undefined);
    for (const { id, name, on, vApp, macs, extraConfig } of vms) {
      if (on === this.#running.has(id)) continue;
      // A VM with vApp options gets an OVF environment, which most versions of cloud-init take instead of guestinfo.
      const seed = vApp
        ? ({ datasource: 'OVF', properties: {} } as const)
        : ({ datasource: 'VMware', guestinfo: extraConfig } as const);
      begin(
        on ? this.#backing.powerOn({ id, name, seed, mac: macs?.[0], image: this.image }) : this.#backing.powerOff(id),
      );
      this.#known.add(id);
      if (on) this.#running.add(id);
      else this.#running.delete(id);
    }
    for (const id of this.#known) {
      if (vms.some((vm) => vm.id === id)) continue;
      this.#known.delete(id);
      begin(this.#backing.destroy(id));
    }
  }

  /** Plays VMware Tools. */
  async #report(): Promise<void> {
    const guestOf = (id: string): object => {
      const { running = false, addresses = [] } = this.#backing.guest(id) ?? {};
      return { tools: running && this.#running.has(id), addresses };
    };
    const guests = Object.fromEntries([...this.#known].map((id) => [id, guestOf(id)]));
    if (JSON.stringify(guests) !== this.#reported) await this.#order({ guests });
    this.#reported = JSON.stringify(guests);
  }

  async #answer(request: IncomingMessage, body: Buffer): Promise<{ status: number; text: string; cookie?: string }> {
    const { host: _host, connection: _connection, ...headers } = request.headers as Record<string, string>;
    const session = SESSION.exec(headers.cookie ?? '')?.[0] ?? headers['vmware-api-session-id'] ?? '';
    const isLive = this.#sessions.has(session);
    if (!isLive) for (const name of ['cookie', 'vmware-api-session-id']) delete headers[name];
    const method = /Body><(\w+)/.exec(body.toString('utf8', 0, 2000))?.[1];
    this.calls.push(method ?? `${request.method} ${request.url}`);
    if (method === 'ContinueRetrievePropertiesEx') {
      const text = isLive && this.#pages.next(String(body));
      return text
        ? { status: 200, text }
        : { status: 500, text: fault(isLive ? 'InvalidArgument' : 'NotAuthenticated') };
    }
    await this.#report();
    const answer = await send(this.#origin + request.url, {
      method: request.method as 'POST',
      headers,
      body,
      dispatcher: this.#agent,
    });
    const [status, text, cookie] = [
      answer.statusCode,
      await answer.body.text(),
      answer.headers['set-cookie'] as string,
    ];
    if (status !== 200) return { status, text };
    const isOfSession = request.url!.endsWith('/cis/session');
    if (method === 'Login') this.#sessions.add(SESSION.exec(cookie)![0]);
    else if (method === 'Logout' || (isOfSession && request.method === 'DELETE')) this.#sessions.delete(session);
    else if (isOfSession) this.#sessions.add(JSON.parse(text).value);
    if (/^(Power|Destroy_|Shutdown)/.test(method ?? '')) await this.#drive();
    return { status, cookie, text: method === 'RetrievePropertiesEx' ? this.#pages.first(text) : text };
  }

  async #handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await buffer(request);
    const answering = this.#turn.then(() => this.#answer(request, body));
    this.#turn = answering.catch(() => undefined);
    const { status, text, cookie } = await answering;
    response.writeHead(status, cookie ? { 'set-cookie': cookie } : {}).end(text);
  }
}
