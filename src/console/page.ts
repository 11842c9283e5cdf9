import type { Me, OperationRequest } from '../server/api-types.ts';
import type { Api } from './api.ts';

/** What a view is given. `signal` aborts when the user leaves it. */
export interface Page {
  readonly api: Api;
  /** For the routes that belong to no tenant. */
  readonly general: Api;
  readonly signal: AbortSignal;
  readonly tenant: Me['tenants'][number];
  readonly operates: boolean;
}

export const href = ({ tenant }: Pick<Page, 'tenant'>, ...parts: string[]): string =>
  `#/${[tenant.name, ...parts].map(encodeURIComponent).join('/')}`;

/** Starts an operation, and goes to watch it. */
export async function operate(page: Page, body: OperationRequest): Promise<void> {
  const { id } = await page.api.call('POST /operations', { body });
  location.hash = href(page, 'operations', id);
}

/** Resolves after `ms` once the tab is in view, or when the signal aborts. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      if (document.hidden && !signal.aborted)
        return document.addEventListener('visibilitychange', end, { once: true, signal });
      clearTimeout(timer);
      signal.removeEventListener('abort', end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal.addEventListener('abort', end);
  });
}
