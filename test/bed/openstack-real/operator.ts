export const KEYSTONE = 'http://127.0.0.1:5000/v3';
export const REGION = 'RegionOne';

/** By their types in the catalog. */
export const SERVICES = {
  compute: 'http://127.0.0.1:8774/v2.1',
  network: 'http://127.0.0.1:9696',
  image: 'http://127.0.0.1:9292',
  placement: 'http://127.0.0.1:8778',
  'load-balancer': 'http://127.0.0.1:9876',
  volumev3: 'http://127.0.0.1:8776/v3',
} as const;

export const NOVA = SERVICES.compute;
export const NEUTRON = `${SERVICES.network}/v2.0`;
export const GLANCE = `${SERVICES.image}/v2`;
export const OCTAVIA = `${SERVICES['load-balancer']}/v2.0/lbaas`;
export const CINDER = SERVICES.volumev3;

/** The test's own client, which shares no code with the provider under test. */
export class Account {
  readonly #token: string;
  readonly id: string;

  private constructor(token: string, id: string) {
    this.#token = token;
    this.id = id;
  }

  static async logIn(name: string, password: string, project: string): Promise<Account> {
    const domain = { id: 'default' };
    const identity = { methods: ['password'], password: { user: { name, password, domain } } };
    const body = JSON.stringify({ auth: { identity, scope: { project: { name: project, domain } } } });
    const headers = { 'content-type': 'application/json' };
    const reply = await fetch(`${KEYSTONE}/auth/tokens`, { method: 'POST', headers, body });
    if (!reply.ok) throw new Error(`Keystone refuses ${name}: ${await reply.text()}`);
    return new Account(reply.headers.get('x-subject-token')!, ((await reply.json()) as any).token.user.id);
  }

  async call(method: string, url: string, body?: object): Promise<any> {
    const isData = body instanceof Buffer;
    const headers = {
      'x-auth-token': this.#token,
      'content-type': isData ? 'application/octet-stream' : 'application/json',
      connection: 'close',
    };
    const reply = await fetch(url, { method, headers, body: isData ? body : JSON.stringify(body) });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`${method} ${url}: ${reply.status} ${text}`);
    return text && JSON.parse(text);
  }

  /** `collection` is a URL, and `key` what the service wraps an item in. */
  async make(collection: string, key: string, fields: object): Promise<any> {
    return (await this.call('POST', collection, { [key]: fields }))[key];
  }

  async list(collection: string, key: string): Promise<any[]> {
    const page = await this.call('GET', collection);
    const next = page[`${key}_links`]?.find(({ rel }: any) => rel === 'next')?.href;
    if (!next || page[key].length === 0) return page[key];
    const url = new URL(collection);
    url.searchParams.set('marker', new URL(next).searchParams.get('marker')!);
    return [...page[key], ...(await this.list(url.href, key))];
  }
}
