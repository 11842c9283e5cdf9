import * as z from 'zod';

/** Helm is given it as an argument, and must not take it for a flag. */
const addonName = z.string().regex(/^(?!-)/);

const reference = z.object({
  apiVersion: z.string(),
  kind: z.string(),
  name: z.string(),
  namespace: z.string().optional(),
  /** As it was when the add-on was last found ready. */
  generation: z.number().optional(),
  /** A Job that Kubernetes removes when it has finished. */
  fleeting: z.boolean().optional(),
  /** Its author has told Helm never to delete it. */
  keep: z.boolean().optional(),
});

const rendered = z.object({
  name: addonName,
  /** For objects that name none, and for the Helm release. */
  namespace: z.string(),
  dependsOn: z.array(z.string()),
  /** Of what went in, never of what came out: a chart may render differently every time. */
  digest: z.string(),
  /** Of a named add-on. Kept, so that a newer Slipway does not move it. */
  version: z.string().optional(),
  /** Packed, because the record is written often and definitions are large. A chart's include its hooks. */
  objects: z.string(),
  chart: z
    .object({
      /** In base64. */
      archive: z.string(),
      /** Sums up the reference of a chart that was downloaded. */
      origin: z.string().optional(),
      values: z.record(z.string(), z.unknown()),
      /** The names of the definitions in crds/, which Helm would never update. */
      definitions: z.array(z.string()),
      /** It asks which APIs the cluster has, so it may render differently there. */
      adaptive: z.boolean(),
    })
    .optional(),
});

const inventory = z.object({
  name: addonName,
  dependsOn: z.array(z.string()),
  /** Set once the add-on with this digest has been found ready. */
  digest: z.string().optional(),
  /** The namespace of its Helm release. */
  release: z.string().optional(),
  objects: z.array(reference),
  /** Objects that it once had, and that may still be in the cluster. */
  former: z.array(reference),
});

export const storedAddons = z
  .object({ wanted: z.array(rendered), installed: z.array(inventory) })
  .default(() => ({ wanted: [], installed: [] }));

export type Reference = z.output<typeof reference>;
export type RenderedAddon = z.output<typeof rendered>;
export type StoredChart = NonNullable<RenderedAddon['chart']>;
export type Inventory = z.output<typeof inventory>;
