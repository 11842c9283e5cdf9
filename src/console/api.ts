import type { ErrorBody, Finding, Routes, TenantRoutes } from '../server/api-types.ts';

type All = Routes & TenantRoutes;
export type Route = keyof All;

interface Call<R extends Route> {
  readonly params?: Readonly<Record<string, string>>;
  readonly query?: Readonly<Record<string, string>>;
  readonly body?: All[R] extends { body: infer Body } ? Body : never;
  readonly headers?: Readonly<Record<string, string>>;
}

/** `status` is 0 if nothing answered. */
export class ApiError extends Error {
  readonly status: number;
  readonly findings: readonly Finding[];

  constructor(message: string, status: number, findings: readonly Finding[] = []) {
    super(message);
    this.status = status;
    this.findings = findings;
  }
}

export const isPassing = (error: unknown): boolean =>
  !(error instanceof ApiError) || error.status === 0 || error.status === 429 || error.status >= 500;

const TOKEN = 'slipway-token';
export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN),
  set: (value: string): void => sessionStorage.setItem(TOKEN, value),
  forget: (): void => sessionStorage.removeItem(TOKEN),
};

let skew = 0;
/** Events carry the server's time, and this computer's clock may differ. */
export const serverNow = (): number => Date.now() + skew;

/** The API as one page uses it: its calls end with the page. */
export class Api {
  readonly #base: string;
  readonly #signal: AbortSignal;
  readonly #onRefused: (message: string) => void;

  constructor(signal: AbortSignal, onRefused: (message: string) => void, tenant?: string) {
    this.#base = tenant === undefined ? '/api/v1' : `/api/v1/tenants/${encodeURIComponent(tenant)}`;
    this.#signal = signal;
    this.#onRefused = onRefused;
  }

  async open<R extends Route>(route: R, { params = {}, query, body, headers }: Call<R> = {}): Promise<Response> {
    const [method, pattern = ''] = route.split(' ');
    const path = pattern.replace(/:(\w+)/g, (_, name: string) => encodeURIComponent(params[name] ?? ''));
    const bearer = token.get();
    const response = await fetch(this.#base + path + (query ? `?${new URLSearchParams(query)}` : ''), {
      method,
      signal: this.#signal,
      headers: {
        ...(bearer && { authorization: `Bearer ${bearer}` }),
        ...(body && { 'content-type': 'application/json' }),
        ...headers,
      },
      body: body && JSON.stringify(body),
    }).catch(() => {
      throw new ApiError('The server cannot be reached.', 0);
    });
    const ahead = Date.parse(response.headers.get('date') ?? '') - Date.now();
    skew = Math.abs(ahead) > 3000 ? ahead : 0;
    if (response.ok) return response;
    const { error, findings }: Partial<ErrorBody> = await response.json().catch(() => ({}));
    const message = error?.message ?? `The server answered with status ${response.status}.`;
    if (response.status === 401) this.#onRefused(message);
    throw new ApiError(message, response.status, findings);
  }

  async call<R extends Route>(route: R, call?: Call<R>): Promise<All[R]['answer']> {
    return (await this.open(route, call)).json();
  }

  async download(what: 'kubeconfig' | 'bundle', cluster: string): Promise<void> {
    const response = await this.open(`GET /clusters/:cluster/${what}`, { params: { cluster } });
    const link = document.createElement('a');
    link.download = /filename="(.+)"/.exec(response.headers.get('content-disposition') ?? '')?.[1] ?? cluster;
    link.href = URL.createObjectURL(await response.blob());
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  }
}
