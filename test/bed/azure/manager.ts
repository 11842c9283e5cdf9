import { randomUUID } from 'node:crypto';
import type { Answer } from './entra.ts';
import { communityImage, LOCATION, marketplace, REGIONS, skus } from './offers.ts';
import { ArmError, demand, groupIdOf, isBelow, referencesIn, same, shouting } from './store.ts';
import type { Subscription } from './subscription.ts';

export const SUBSCRIPTION = '00000000-0000-4000-8000-000000000000';

const TAGS = '/providers/Microsoft.Resources/tags/default';
const VERBS: Record<string, string> = { GET: 'read', PUT: 'write', PATCH: 'write', DELETE: 'delete', POST: 'action' };

interface Operation {
  status: 'InProgress' | 'Succeeded' | 'Failed';
  error?: { code: string; message: string };
}

/** The name that a role must list to allow a call, such as `Microsoft.Network/loadBalancers/inboundNatRules/write`. */
function actionOf(method: string, path: string): string {
  const [, rest] = /^.*\/providers\/([^/]+\/.+)$/i.exec(path) ?? [];
  if (!rest) {
    const types = path.split('/').filter((_, index) => index % 2 === 1);
    return `Microsoft.Resources/${types.join('/')}/${VERBS[method]}`;
  }
  const [namespace, ...parts] = rest.split('/');
  return [namespace, ...parts.filter((_, index) => index % 2 === 0), VERBS[method]].join('/');
}

/** Resource Manager's protocol: routes, roles, pages and long-running operations. */
export class Manager {
  pageSize = 100;
  /** The actions of the login's role, with `*` for any text. */
  role: readonly string[] = ['*'];
  readonly unregistered = new Set<string>();
  /** Each call that asked for a change, as `PUT Microsoft.Compute/virtualMachines/NAME`. */
  readonly writes: string[] = [];
  /** So many of the next changes collide with another client's. */
  collisions = 0;
  /** How often each operation has been polled. */
  readonly polls = new Map<string, number>();
  readonly #subscription: Subscription;
  readonly #operations = new Map<string, Operation>();

  constructor(subscription: Subscription) {
    this.#subscription = subscription;
  }

  answer(method: string, url: URL, body: any): Answer {
    const path = decodeURIComponent(url.pathname);
    const [, , subscription, scope, name, ...rest] = path.split('/');
    demand(
      /^\d{4}-\d\d-\d\d$/.test(url.searchParams.get('api-version') ?? ''),
      'MissingApiVersionParameter',
      'The api-version is required.',
    );
    demand(
      subscription === SUBSCRIPTION,
      'SubscriptionNotFound',
      `The subscription '${subscription}' could not be found.`,
      404,
    );
    if (scope === 'operations') return this.#poll(name!, rest[0] === 'result', url);
    this.#authorize(method, path, body);
    if (method !== 'GET' && !path.endsWith('/retrieveBootDiagnosticsData'))
      this.writes.push(`${method} ${rest.slice(1).join('/') || name}`);
    if (method === 'PUT' && this.collisions > 0) {
      this.collisions--;
      const message = 'Another write to the same entity interrupted this one. Retry later.';
      throw new ArmError(409, 'ConflictingConcurrentWriteNotAllowed', message);
    }
    if (scope === 'providers') return this.#ofProvider(name!, rest, url);
    if (path.endsWith(TAGS)) return this.#untag(path.slice(0, -TAGS.length), body);
    const { store } = this.#subscription;
    const id = path.replace('/resourcegroups/', '/resourceGroups/');
    if (rest.length === 0 && method === 'PUT') {
      const made = !store.get(id);
      store.set({ ...body, id, name, properties: { provisioningState: 'Succeeded' } });
      return { status: made ? 201 : 200, body: store.get(id) };
    }
    demand(store.get(groupIdOf(id)), 'ResourceGroupNotFound', `Resource group '${name}' could not be found.`, 404);
    const inGroup = store.all.filter((each) => each.type && isBelow(each.id, groupIdOf(id)));
    if (rest.join() === 'resources')
      return this.#page(
        url,
        inGroup.map(({ id: each, type, tags }) => ({ id: shouting(each), name: each.split('/').at(-1), type, tags })),
      );
    if (rest.length === 3)
      return this.#page(
        url,
        inGroup.filter((each) => isBelow(each.id, id)).map((each) => this.#subscription.view(each.id)),
      );
    return method === 'POST' ? this.#act(id, url) : this.#ofResource(method, id, url, body);
  }

  #authorize(method: string, path: string, body: unknown): void {
    const linked = [...referencesIn({ body })].filter((id) => !isBelow(id, path) && /\/Microsoft\.Network\//i.test(id));
    const joins = linked
      .filter((id) => !/\/frontendIPConfigurations\//i.test(id))
      .map((id) => actionOf('GET', id).replace(/read$/, 'join/action'));
    const patterns = this.role.map(
      (action) => new RegExp(`^${action.replaceAll('.', '\\.').replaceAll('*', '.*')}$`, 'i'),
    );
    for (const action of [actionOf(method, path), ...joins]) {
      const message = `The client does not have authorization to perform action '${action}' over scope '${path}'.`;
      demand(
        patterns.some((pattern) => pattern.test(action)),
        'AuthorizationFailed',
        message,
        403,
      );
    }
  }

  #ofResource(method: string, id: string, url: URL, body: unknown): Answer {
    const subscription = this.#subscription;
    const present = subscription.view(id, url.searchParams);
    if (method === 'DELETE')
      return present ? { status: 202, headers: this.#track(subscription.delete(id), url, true) } : { status: 204 };
    if (method === 'PUT') {
      const namespace = id.split('/')[6]!;
      demand(
        !this.unregistered.has(namespace),
        'MissingSubscriptionRegistration',
        `The subscription is not registered for ${namespace}.`,
        409,
      );
      const headers = this.#track(subscription.put(id, body), url, false);
      return { status: present ? 200 : 201, headers, body: subscription.view(id) };
    }
    demand(method === 'GET', 'MethodNotAllowed', `The fake has no ${method}.`, 405);
    demand(present, 'ResourceNotFound', `The resource ${id} was not found.`, 404);
    return { body: present };
  }

  #act(path: string, url: URL): Answer {
    const [id, action] = [path.slice(0, path.lastIndexOf('/')), path.split('/').at(-1)!];
    const vm = this.#subscription.store.get(id);
    demand(vm, 'ResourceNotFound', `The resource ${id} was not found.`, 404);
    if (['start', 'deallocate'].includes(action))
      return { status: 202, headers: this.#track(this.#subscription.act(vm, action), url, true) };
    const isKept =
      action === 'retrieveBootDiagnosticsData' && vm.properties.diagnosticsProfile?.bootDiagnostics?.enabled;
    demand(isKept, 'OperationNotAllowed', 'Boot diagnostics are not enabled.', 409);
    return { body: { serialConsoleLogBlobUri: `${url.origin}/bootdiagnostics/${vm.properties.vmId}?sig=made-up` } };
  }

  #untag(id: string, { operation, properties }: any): Answer {
    const resource = this.#subscription.store.get(id);
    demand(resource && operation === 'Delete', 'ResourceNotFound', `The resource ${id} was not found.`, 404);
    for (const [name, value] of Object.entries(properties.tags))
      if (resource.tags?.[name] === value) delete resource.tags![name];
    return { body: { id: id + TAGS, properties: { tags: resource.tags } } };
  }

  #ofProvider(namespace: string, [first, location, what, ...rest]: string[], url: URL): Answer {
    const subscription = this.#subscription;
    if (!first) {
      const resourceTypes = ['virtualMachines', 'virtualNetworks'].map((resourceType) => ({
        resourceType,
        locations: REGIONS,
      }));
      return {
        body: {
          namespace,
          registrationState: this.unregistered.has(namespace) ? 'NotRegistered' : 'Registered',
          resourceTypes,
        },
      };
    }
    if (first === 'skus')
      return this.#page(url, url.searchParams.get('$filter') === `location eq '${LOCATION}'` ? skus() : []);
    if (first !== 'locations')
      return this.#page(
        url,
        subscription.store.ofType(first).map(({ id }) => subscription.view(id)),
      );
    demand(same(location, LOCATION), 'NoRegisteredProviderFound', `No resource provider was found for ${location}.`);
    if (what === 'publishers') return { body: marketplace(rest) };
    if (what === 'communityGalleries') return { body: communityImage([what, ...rest].join('/')) };
    demand(what === 'usages', 'NotFound', `The fake has no ${what}.`, 404);
    const limits = Object.entries(subscription.limits).filter(
      ([quota]) => (quota === 'PublicIPAddresses') === (namespace === 'Microsoft.Network'),
    );
    return this.#page(
      url,
      limits.map(([value, limit]) => ({
        name: { value, localizedValue: value },
        unit: 'Count',
        currentValue: subscription.usage(value),
        limit,
      })),
    );
  }

  #page(url: URL, items: unknown[]): Answer {
    const [from, next] = [Number(url.searchParams.get('$skiptoken') ?? 0), new URL(url)];
    const to = from + this.pageSize;
    next.searchParams.set('$skiptoken', String(to));
    return { body: { value: items.slice(from, to), nextLink: to < items.length ? next.href : undefined } };
  }

  #track(work: Promise<unknown>, { origin, search }: URL, withLocation: boolean): Record<string, string> {
    const [id, operation] = [randomUUID(), { status: 'InProgress' } as Operation];
    this.#operations.set(id, operation);
    work.then(
      () => (operation.status = 'Succeeded'),
      ({ code = 'FakeBroken', message }: ArmError) =>
        Object.assign(operation, { status: 'Failed', error: { code, message } }),
    );
    const base = `${origin}/subscriptions/${SUBSCRIPTION}/operations/${id}`;
    return { 'azure-asyncoperation': base + search, ...(withLocation && { location: `${base}/result${search}` }) };
  }

  /** A failure is in the body of a 200. */
  #poll(id: string, isResult: boolean, url: URL): Answer {
    const operation = this.#operations.get(id);
    demand(operation, 'NotFound', 'There is no such operation.', 404);
    this.polls.set(id, (this.polls.get(id) ?? 0) + 1);
    if (!isResult) return { body: operation };
    if (operation.error) throw new ArmError(409, operation.error.code, operation.error.message);
    return operation.status === 'Succeeded' ? { status: 200 } : { status: 202, headers: { location: url.href } };
  }
}
