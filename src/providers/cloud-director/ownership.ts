// A description is part of the call that makes a thing, so no crash leaves anything unmarked. Metadata is a second
// call, but it can be searched, and survives an edit of the description.
import type { ProviderContext } from '../provider.ts';
import type { Api } from './api.ts';
import { all, attribute, type Element, textAt } from './xml.ts';

export const OWNER_KEY = 'slipway.cluster';

export const descriptionFor = ({ clusterId, cluster }: ProviderContext): string =>
  `Part of the Kubernetes cluster ${cluster.metadata.name}. [${OWNER_KEY}=${clusterId}]`;

export const ownerIn = (description: string = ''): string | undefined =>
  /\[slipway\.cluster=([^\]\s]+)\]/.exec(description)?.[1];

export async function metadataOf(api: Api, entity: Element, signal: AbortSignal): Promise<Record<string, string>> {
  const purpose = `show the metadata of ${attribute(entity, 'name')}`;
  const entries = all(await api.xml(`${attribute(entity, 'href')}/metadata`, purpose, signal), 'MetadataEntry');
  return Object.fromEntries(entries.map((entry) => [textAt(entry, 'Key'), textAt(entry, 'TypedValue/Value') ?? '']));
}

/** The id of the cluster that a vApp or VM belongs to. */
export const ownerOf = async (api: Api, entity: Element, signal: AbortSignal): Promise<string | undefined> =>
  ownerIn(textAt(entity, 'Description')) ?? (await metadataOf(api, entity, signal))[OWNER_KEY];
