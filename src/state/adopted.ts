import * as z from 'zod';

const carriedFile = z.object({ path: z.string(), mode: z.string(), /** In base64. */ content: z.string() });

/** A setting that runs otherwise than the user's file said when the cluster was adopted. Absent means not set. */
const inherited = z.object({
  /** From `spec` down. A worker group goes by its name. */
  path: z.array(z.string()),
  stated: z.unknown().optional(),
  value: z.unknown().optional(),
});

/** What a cluster that Slipway did not create has beyond its spec. */
export const adopted = z.object({
  /** Those that the control planes' flags name. They may hold secrets. */
  files: z.array(carriedFile),
  /** False where the pod network hands out addresses by itself, and Nodes have no range. */
  allocatesPodRanges: z.boolean(),
  inherited: z.array(inherited),
});

export type CarriedFile = z.output<typeof carriedFile>;
export type Inherited = z.output<typeof inherited>;
