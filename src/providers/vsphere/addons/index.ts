import { tlsOf } from '../../../guest/http.ts';
import { refuseOnErrors } from '../../../model/error.ts';
import type { CloudAddon, ProviderContext } from '../../provider.ts';
import { serverOf, settingsOf } from '../settings.ts';
import type { Site } from '../site.ts';
import { controllerObjects, controllerSecrets } from './cloud-controller.ts';
import { csiObjects, csiSecrets } from './csi.ts';
import type { Connection } from './parts.ts';

async function connectionOf(context: ProviderContext, site: Site, signal: AbortSignal): Promise<Connection> {
  const { hostname, port } = serverOf(context);
  const { ca, thumbprint, insecureSkipVerify = false } = tlsOf(context, settingsOf(context));
  const { datacenter, findings } = await site.resolver(signal);
  refuseOnErrors(findings);
  return {
    host: hostname.replace(/^\[|\]$/g, ''),
    port: Number(port || 443),
    datacenter: datacenter?.path ?? '',
    thumbprint: thumbprint
      ?.toUpperCase()
      .match(/[\dA-F]{2}/g)
      ?.join(':'),
    ca,
    insecure: insecureSkipVerify,
  };
}

export function addonsOf(context: ProviderContext, site: Site): CloudAddon[] {
  const connect = (signal: AbortSignal): Promise<Connection> => connectionOf(context, site, signal);
  return [
    {
      name: 'cloud-controller',
      objects: controllerObjects(context),
      configuration: async (signal) => controllerSecrets(context, await connect(signal)),
    },
    {
      name: 'csi',
      objects: csiObjects(context),
      configuration: async (signal) => csiSecrets(context, await connect(signal)),
    },
  ];
}
