import type { ClusterSpec } from '../spec/schema.ts';
import type { ClusterRecord } from '../state/record.ts';

/** The spec as the machines are to follow it: with the addresses for the API that the provider has chosen. */
export function specInForce({
  cluster: { spec },
  infrastructure,
}: Pick<ClusterRecord, 'cluster' | 'infrastructure'>): ClusterSpec {
  if (!infrastructure || spec.provider.local) return spec;
  const { endpoint, published, floating } = infrastructure;
  if (!published && !floating) return spec;
  const more = [published?.host, spec.endpoint?.host].flatMap((host) => host ?? []);
  return {
    ...spec,
    kubernetes: { ...spec.kubernetes, certSANs: [...spec.kubernetes.certSANs, ...more] },
    ...(floating && { endpoint: { ...endpoint, type: 'floating', interface: spec.endpoint?.interface } }),
  };
}
