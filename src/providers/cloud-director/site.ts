import type { ProviderContext } from '../provider.ts';
import { Api } from './api.ts';
import { Directory } from './directory.ts';
import { VApp } from './vapp.ts';

/** One cluster's view of Cloud Director. */
export interface Site {
  readonly context: ProviderContext;
  readonly api: Api;
  readonly directory: Directory;
  readonly vApp: VApp;
}

export function openSite(context: ProviderContext): Site {
  const api = new Api(context);
  const directory = new Directory(api, context);
  return { context, api, directory, vApp: new VApp(api, context, directory) };
}
