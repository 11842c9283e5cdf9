// A description is part of the call that makes a thing, so no crash leaves anything unmarked. Metadata is a second
// call, but it can be searched, and survives an edit of the description.
import type { ProviderContext } from '../provider.ts';
import { type Api, unlessForbidden } from './api.ts';
import { all, attribute, type Element, textAt } from './xml.ts';

export const OWNER_KEY = 'slipway.cluster';
const ORIGINAL_KEY = 'slipway.entity';

export const descriptionFor = ({ clusterId, cluster }: ProviderContext): string =>
  `Part of the Kubernetes cluster ${cluster.metadata.name}. [${OWNER_KEY}=${clusterId}]`;

export const ownerIn = (description: string = ''): string | undefined =>
  /\[slipway\.cluster=([^\]\s]+)\]/.exec(description)?.[1];

export async function metadataOf(api: Api, entity: Element, signal: AbortSignal): Promise<Record<string, string>> {
  const purpose = `show the metadata of ${attribute(entity, 'name')}`;
  const entries = all(await api.xml(`${attribute(entity, 'href')}/metadata`, purpose, signal), 'MetadataEntry');
  return Object.fromEntries(entries.map((entry) => [textAt(entry, 'Key'), textAt(entry, 'TypedValue/Value') ?? '']));
}

export const markFor = ({ clusterId }: ProviderContext, entity: Element): Record<string, string> => ({
  [OWNER_KEY]: clusterId,
  [ORIGINAL_KEY]: attribute(entity, 'id'),
});

/** The id of the cluster that a vApp or VM belongs to. A copy has its original's marks, and is nobody's. */
export async function ownerOf(api: Api, entity: Element, signal: AbortSignal): Promise<string | undefined> {
  const described = ownerIn(textAt(entity, 'Description'));
  const reading = metadataOf(api, entity, signal);
  // What is still being made may refuse.
  const metadata = (await (described ? unlessForbidden(reading) : reading)) ?? {};
  const { [OWNER_KEY]: owner = described, [ORIGINAL_KEY]: original } = metadata;
  return original && original !== attribute(entity, 'id') ? undefined : owner;
}
