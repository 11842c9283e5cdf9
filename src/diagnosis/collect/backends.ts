import type { ApiObjects, ServiceReference } from '../snapshot.ts';

/** A Service that an API server calls, and the pods behind it. */
export interface Backend {
  readonly service: ServiceReference;
  readonly webhook: string;
  readonly caBundle?: string;
  readonly clusterIP?: string;
  readonly port: number;
  readonly pods: readonly {
    readonly name: string;
    readonly node?: string;
    readonly address: string;
    readonly port: number;
  }[];
}

/** Of admission and conversion webhooks: one for each Service, port and CA. */
export function webhookBackends(api: ApiObjects): Backend[] {
  const admission = [...(api.validatingWebhooks ?? []), ...(api.mutatingWebhooks ?? [])].flatMap(
    ({ webhooks }) => webhooks ?? [],
  );
  const conversion = (api.customResourceDefinitions ?? []).map(({ metadata, spec }) => ({
    name: metadata.name,
    clientConfig: spec?.conversion?.webhook?.clientConfig,
  }));
  const backends = new Map<string, Backend>();
  for (const { name: webhook, clientConfig } of [...admission, ...conversion]) {
    const { service, caBundle } = clientConfig ?? {};
    if (!service) continue;
    const { name, namespace, port = 443 } = service;
    const key = JSON.stringify([namespace, name, port, caBundle]);
    if (backends.has(key)) continue;
    const { spec } =
      api.services?.find(({ metadata }) => metadata.name === name && metadata.namespace === namespace) ?? {};
    const portName = spec?.ports?.find((each) => each.port === port)?.name ?? '';
    const pods = (api.endpointSlices ?? [])
      .filter(
        ({ metadata }) => metadata.namespace === namespace && metadata.labels?.['kubernetes.io/service-name'] === name,
      )
      .flatMap(({ ports, endpoints }) => {
        const target = ports?.find((each) => (each.name ?? '') === portName)?.port;
        return (endpoints ?? []).flatMap(({ addresses: [address], conditions, nodeName, targetRef }) =>
          address && target && conditions?.ready !== false
            ? [{ name: targetRef?.name ?? address, node: nodeName, address, port: target }]
            : [],
        );
      });
    backends.set(key, { service, webhook, caBundle, clusterIP: spec?.clusterIP, port, pods });
  }
  return [...backends.values()];
}
