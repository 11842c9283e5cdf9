import * as z from 'zod';

const Descriptor = z.object({
  mediaType: z.string(),
  digest: z.string().regex(/^sha256:[0-9a-f]{64}$/),
  size: z.number(),
  urls: z.array(z.string()).optional(),
});
const Document = z.union([
  z.object({ manifests: z.array(Descriptor) }),
  z.object({ config: Descriptor, layers: z.array(Descriptor) }),
]);

export type Descriptor = z.output<typeof Descriptor>;

/** What an index or a manifest refers to. A layer with URLs of its own is not kept in registries, and is left out. */
export function childrenOf(body: Buffer): { manifests: Descriptor[]; blobs: Descriptor[] } | undefined {
  try {
    const document = Document.parse(JSON.parse(body.toString()));
    if ('manifests' in document) return { manifests: document.manifests, blobs: [] };
    return { manifests: [], blobs: [document.config, ...document.layers.filter(({ urls }) => !urls?.length)] };
  } catch {
    return undefined;
  }
}
