import { setTimeout as sleep } from 'node:timers/promises';
import { ComputeManagementClient } from '@azure/arm-compute';
import { NetworkManagementClient } from '@azure/arm-network';
import { ResourceManagementClient } from '@azure/arm-resources';
import { createHttpHeaders, type HttpClient, type PipelineRequest } from '@azure/core-rest-pipeline';
import type { AccessToken, TokenCredential } from '@azure/identity';
import type { Task } from '../../engine/step.ts';
import { ApiClient, type Reply, tlsOf } from '../../guest/http.ts';
import { messageOf, SlipwayError } from '../../model/error.ts';
import { abortable, within } from '../../util/deadline.ts';
import type { ProviderContext } from '../provider.ts';
import { failure, isAbsence, isBusy, refusalOf } from './failures.ts';
import { credentialOf } from './login.ts';
import { AZURE, type Settings } from './settings.ts';

export interface Clients {
  readonly compute: ComputeManagementClient;
  readonly network: NetworkManagementClient;
  readonly resources: ResourceManagementClient;
}

/** For the SDKs' long-running operations. Azure's Retry-After overrides it. */
export const POLLING = { updateIntervalInMs: 500 } as const;

const TOKEN_MARGIN_MS = 5 * 60_000;
const LOGIN_MS = 120_000;
/** Compute answers 45 polls of one operation, and then 15 a minute. */
const QUICK_POLLS = 10;
const SLOW_POLL_MS = 4000;
const BUSY_MS = 5 * 60_000;
const REPLY_HEADERS = ['content-type', 'location', 'azure-asyncoperation', 'retry-after', 'www-authenticate'];

/** Growing pauses, for a poll or a retry that counts against the subscription's limit of requests. */
export function pauses(signal: AbortSignal): () => Promise<void> {
  let ms = 200;
  return () => sleep((ms = Math.min(ms * 1.5, 10_000)), undefined, { signal });
}

/**
 * Resource Manager, through the official SDKs. Their requests go over Slipway's HTTP client, so that the proxy, the CA,
 * deadlines and retries are those of every provider. Each call that Slipway makes of Azure can be repeated.
 */
export class Arm {
  readonly settings: Settings;
  readonly #context: ProviderContext;
  readonly #http: ApiClient;
  readonly #closed = new AbortController();
  #token: Promise<AccessToken> | undefined;

  constructor(context: ProviderContext, settings: Settings) {
    this.settings = settings;
    this.#context = context;
    this.#http = new ApiClient({ service: 'Azure', env: context.env, tls: tlsOf(context, settings.spec) });
  }

  /** `doing` completes "Azure could not". */
  async call<T>(doing: string, signal: AbortSignal, use: (clients: Clients) => PromiseLike<T>): Promise<T> {
    // Many calls share a step's signal, and Node warns of more than ten listeners on one.
    const own = AbortSignal.any([signal]);
    try {
      return await abortable(use(this.#clients(own)), own);
    } catch (error) {
      signal.throwIfAborted();
      throw error instanceof SlipwayError ? error : failure(doing, refusalOf(error));
    }
  }

  /** Undefined only when Azure says that there is no such thing. */
  find<T>(what: string, signal: AbortSignal, get: (clients: Clients) => PromiseLike<T>): Promise<T | undefined> {
    return this.call(`read ${what}`, signal, (clients) =>
      get(clients).then(undefined, (error: unknown) => (isAbsence(error) ? undefined : Promise.reject(error))),
    );
  }

  /** All pages. A resource group that does not exist holds nothing. */
  async list<T>(what: string, signal: AbortSignal, pages: (clients: Clients) => AsyncIterable<T>): Promise<T[]> {
    const items: T[] = [];
    const complete = await this.find(what, signal, async (clients) => {
      for await (const item of pages(clients)) items.push(item);
      return true;
    });
    return complete ? items : [];
  }

  /** Waits its turn where another operation, such as the cloud controller's, holds the resource. */
  async change<T>(doing: string, task: Task, use: (clients: Clients) => PromiseLike<T>): Promise<T> {
    const [patience, pause] = [within(task.signal, BUSY_MS), pauses(task.signal)];
    task.progress(`waiting for Azure to ${doing}`);
    for (;;) {
      try {
        return await this.call(doing, task.signal, use);
      } catch (error) {
        if (!isBusy(error) || patience.aborted) throw error;
        task.progress(messageOf(error));
        await pause();
      }
    }
  }

  /** As `change`, for a deletion. What is gone already is no error. */
  async remove(what: string, task: Task, use: (clients: Clients) => PromiseLike<unknown>): Promise<void> {
    await this.change(`delete ${what}`, task, (clients) =>
      use(clients).then(undefined, (error: unknown) => (isAbsence(error) ? undefined : Promise.reject(error))),
    );
  }

  /** The text behind a signed address of Azure Storage, which must not be sent the token. */
  async download(url: string, signal: AbortSignal): Promise<string | undefined> {
    const reply = await this.#http.send({ url }, signal);
    return reply.status === 200 ? reply.text : undefined;
  }

  async token(): Promise<AccessToken> {
    const asked = (this.#token ??= this.#logIn());
    try {
      const token = await asked;
      if (token.expiresOnTimestamp - Date.now() > TOKEN_MARGIN_MS) return token;
      if (this.#token === asked) this.#token = undefined;
      return token;
    } catch (error) {
      if (this.#token === asked) this.#token = undefined;
      throw error;
    }
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await this.#http.close();
  }

  /** With a new credential each time, since one would hand back the token that it has cached. */
  async #logIn(): Promise<AccessToken> {
    const signal = within(this.#closed.signal, LOGIN_MS);
    // The identity library turns any error into one of its own.
    let unreachable: unknown;
    const httpClient = this.#transport(async (request) => {
      try {
        const reply = await this.#send(request, signal);
        if (reply.status === 429 || reply.status >= 500) throw this.#http.refusal(reply, 'give a token');
        return reply;
      } catch (error) {
        throw (unreachable = error);
      }
    });
    try {
      const credential = await credentialOf(this.#context, this.settings, httpClient);
      const token = await credential.getToken(`${this.settings.cloud.management}/.default`, { abortSignal: signal });
      if (!token) throw new Error('no token was given');
      return token;
    } catch (error) {
      const cause = unreachable ?? error;
      if (cause instanceof SlipwayError) throw cause;
      const [reason = '', ...more] = messageOf(cause).trim().split(/\r?\n/);
      throw new SlipwayError(`Slipway could not log in to Azure: ${reason}`, {
        code: 'PROVIDER_LOGIN_REFUSED',
        subject: AZURE,
        evidence: more.map((text) => ({ source: 'Azure identity', text })),
        fix: 'Check AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET, or unset them and run `az login`.',
      });
    }
  }

  #send({ url, method, headers, body }: PipelineRequest, signal: AbortSignal): Promise<Reply> {
    for (const name of ['accept-encoding', 'content-length']) headers.delete(name);
    const text = typeof body === 'string' ? body : undefined;
    return this.#http.send({ url, method, headers: headers.toJSON(), body: text, repeatable: true }, signal);
  }

  #transport(send: (request: PipelineRequest) => Promise<Reply>): HttpClient {
    return {
      async sendRequest(request) {
        const reply = await send(request);
        const headers = createHttpHeaders();
        for (const name of REPLY_HEADERS) for (const value of reply.headers(name)) headers.set(name, value);
        return { request, status: reply.status, headers, bodyAsText: reply.text };
      },
    };
  }

  /** Made for each call, because the SDKs pass a signal on neither to later pages nor to every poll. */
  #clients(signal: AbortSignal): Clients {
    const { subscription, cloud } = this.settings;
    const asked = new Map<string, number>();
    const httpClient = this.#transport(async (request) => {
      const times = asked.get(request.url) ?? 0;
      asked.set(request.url, times + 1);
      if (times >= QUICK_POLLS) await sleep(SLOW_POLL_MS, undefined, { signal });
      const used = this.#token;
      const reply = await this.#send(request, signal);
      if (reply.status !== 401) return reply;
      if (this.#token === used) this.#token = undefined;
      request.headers.set('authorization', `Bearer ${(await this.token()).token}`);
      return this.#send(request, signal);
    });
    const credential: TokenCredential = { getToken: () => this.token() };
    const options = { endpoint: cloud.management, httpClient, retryOptions: { maxRetries: 0 } };
    return {
      get compute() {
        return new ComputeManagementClient(credential, subscription, options);
      },
      get network() {
        return new NetworkManagementClient(credential, subscription, options);
      },
      get resources() {
        return new ResourceManagementClient(credential, subscription, options);
      },
    };
  }
}
