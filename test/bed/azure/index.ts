import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { FindVm } from '../backed/cloud-controller.ts';
import type { FaultyProxy } from '../backed/faulty-proxy.ts';
import { type Backing, serverCertificate } from '../backed/index.ts';
import { assertSealed } from '../seal.ts';
import { type Answer, CLIENT, Entra, SECRET, TENANT } from './entra.ts';
import { Manager, SUBSCRIPTION } from './manager.ts';
import { LOCATION } from './offers.ts';
import { ArmError, demand, type Resource, same } from './store.ts';
import { Subscription } from './subscription.ts';

export { LOCATION, SUBSCRIPTION };

/** Entra, Resource Manager and the storage of boot diagnostics, on one HTTPS port of loopback. */
export class FakeAzure {
  readonly entra = new Entra();
  readonly subscription: Subscription;
  readonly manager: Manager;
  readonly tls = serverCertificate();
  /** Beyond this many calls in a second, Resource Manager throttles. */
  callsPerSecond = Infinity;
  throttled = 0;
  url = '';
  /** What boot diagnostics hold of a VM, by its `vmId`. */
  serialLog = (id: string) => this.subscription.backing.guest(id)?.console;
  readonly #server: Server;
  #second = { start: 0, calls: 0 };

  private constructor(backing: Backing) {
    this.subscription = new Subscription(backing);
    this.manager = new Manager(this.subscription);
    this.#server = createServer(this.tls, async (request, response) => {
      const {
        status = 200,
        headers,
        body,
      } = await this.#answer(request).catch(
        ({ status: given = 501, code = 'FakeBroken', message, stack, headers: more }: ArmError): Answer => ({
          status: given,
          headers: more,
          body: { error: { code, message: given === 501 ? stack : message } },
        }),
      );
      const isJson = typeof body === 'object';
      response.writeHead(status, { ...(isJson && { 'content-type': 'application/json; charset=utf-8' }), ...headers });
      response.end(isJson ? JSON.stringify(body) : body);
    });
  }

  /** The SDKs are never loaded where they could find a way out, and no variable of the tester's own reaches them. */
  static async start(backing: Backing, front?: FaultyProxy['front']): Promise<FakeAzure> {
    assertSealed();
    for (const name of Object.keys(process.env)) if (/^(AZURE|IDENTITY|MSI|IMDS)_/.test(name)) delete process.env[name];
    // With this, a test that lost its secret would fail, and not try the rest of the chain.
    process.env.AZURE_TOKEN_CREDENTIALS = 'EnvironmentCredential';
    const fake = new FakeAzure(backing);
    await once(fake.#server.listen(0, '127.0.0.1'), 'listening');
    const url = `https://127.0.0.1:${(fake.#server.address() as AddressInfo).port}`;
    fake.url = (await front?.(url, fake.tls)) ?? url;
    return fake;
  }

  /** Pins the credential, the authority and the endpoint. */
  get env(): Record<string, string> {
    return {
      AZURE_SUBSCRIPTION_ID: SUBSCRIPTION,
      AZURE_TENANT_ID: TENANT,
      AZURE_CLIENT_ID: CLIENT,
      AZURE_CLIENT_SECRET: SECRET,
      AZURE_AUTHORITY_HOST: this.url,
      AZURE_RESOURCE_MANAGER_ENDPOINT: this.url,
      AZURE_TOKEN_CREDENTIALS: 'EnvironmentCredential',
    };
  }

  /** The fields of `spec.provider.azure` that it needs. */
  get provider(): object {
    return { location: LOCATION, ca: this.tls.ca };
  }

  /** As the cloud controller does it: by the provider id, to a VM that must have the Node's name. */
  readonly findVm: FindVm = ({ name, providerId }) => {
    const { store } = this.subscription;
    const vm = store.get(providerId?.replace(/^azure:\/\//, ''));
    if (vm?.properties.osProfile.computerName !== name) return undefined;
    const [{ properties }] = store.get(vm.properties.networkProfile.networkInterfaces[0].id)!.properties
      .ipConfigurations;
    const zone = vm.zones ? `${LOCATION}-${vm.zones[0]}` : '0';
    return {
      addresses: [properties.privateIPAddress],
      instanceType: vm.properties.hardwareProfile.vmSize,
      region: LOCATION,
      zone,
    };
  };

  /** The ids of all groups, resources, subnets and forwarded ports. */
  inventory(): string[] {
    const partsOf = ({ properties: { subnets = [], inboundNatRules = [] } }: Resource) => [
      ...subnets,
      ...inboundNatRules,
    ];
    return this.subscription.store.all.flatMap((each) => [each, ...partsOf(each)].map(({ id }) => id)).toSorted();
  }

  /** `type` is as `virtualMachines`. */
  all(type: string): Resource[] {
    return this.subscription.store.ofType(type).toSorted((a, b) => a.name.localeCompare(b.name));
  }

  get(type: string, name: string): Resource {
    const found = this.all(type).find((each) => same(each.name, name));
    if (!found) throw new Error(`There is no ${type}/${name}.`);
    return found;
  }

  /** Makes a resource as someone else would, and its group if need be. `path` is as `Microsoft.Network/routeTables/NAME`. */
  async add(group: string, path?: string, body: object = {}): Promise<string> {
    const { store } = this.subscription;
    const groupId = `/subscriptions/${SUBSCRIPTION}/resourceGroups/${group}`;
    if (!store.get(groupId))
      store.set({ id: groupId, name: group, location: LOCATION, properties: { provisioningState: 'Succeeded' } });
    if (!path) return groupId;
    await this.subscription.put(`${groupId}/providers/${path}`, { location: LOCATION, ...body });
    return `${groupId}/providers/${path}`;
  }

  async stop(): Promise<void> {
    this.#server.closeAllConnections();
    this.#server.close();
    await this.subscription.idle();
  }

  async #answer(request: IncomingMessage): Promise<Answer> {
    const { method = '', headers } = request;
    const [url, body] = [new URL(request.url!, `https://${headers.host}`), await text(request)];
    const [, first, second] = url.pathname.split('/');
    if (first === 'bootdiagnostics') {
      demand(
        !headers.authorization && url.searchParams.has('sig'),
        'AuthenticationFailed',
        'Only the signature may be sent.',
        403,
      );
      const log = this.serialLog(second!);
      return log === undefined ? { status: 404 } : { body: log };
    }
    if (first !== 'subscriptions') return this.entra.answer(url, body);
    this.entra.demandToken(headers.authorization);
    if (Date.now() - this.#second.start >= 1000) this.#second = { start: Date.now(), calls: 0 };
    if (++this.#second.calls > this.callsPerSecond) {
      this.throttled++;
      throw new ArmError(429, 'SubscriptionRequestsThrottled', 'There have been too many requests.', {
        'retry-after': '1',
      });
    }
    demand(
      !body || headers['content-type']?.startsWith('application/json'),
      'UnsupportedMediaType',
      'Only JSON is taken.',
      415,
    );
    return this.manager.answer(method, url, body ? JSON.parse(body) : undefined);
  }
}
