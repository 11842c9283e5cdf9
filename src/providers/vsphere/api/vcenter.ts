import { ApiClient, tlsOf } from '../../../guest/http.ts';
import { within } from '../../../util/deadline.ts';
import type { ProviderContext } from '../../provider.ts';
import { settingsOf, SUBJECT } from '../settings.ts';
import { Rest } from './rest.ts';
import { Soap } from './soap.ts';

const LOGOUT_MS = 3000;

/** Both of a vCenter's APIs, for one cluster. Each logs in when it is first used. */
export class VCenter {
  readonly context: ProviderContext;
  readonly soap: Soap;
  readonly rest: Rest;
  readonly #http: ApiClient;
  readonly #lifetime = new AbortController();

  constructor(context: ProviderContext) {
    const tls = tlsOf(context, settingsOf(context));
    this.context = context;
    this.#http = new ApiClient({ service: 'vCenter', env: context.env, tls, subject: SUBJECT });
    this.soap = new Soap(context, this.#http, this.#lifetime.signal);
    this.rest = new Rest(context, this.#http, this.#lifetime.signal);
  }

  async close(): Promise<void> {
    this.#lifetime.abort();
    const signal = within(new AbortController().signal, LOGOUT_MS);
    await Promise.all([this.soap.close(signal), this.rest.close(signal)]);
    await this.#http.close();
  }
}
