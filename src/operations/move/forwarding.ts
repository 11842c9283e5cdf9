import * as z from 'zod';
import { SlipwayError } from '../../model/error.ts';
import { clusterSubject } from '../../model/finding.ts';
import type { Format } from '../../state/format.ts';
import type { Store } from '../../state/store.ts';
import { allowed } from './pointers.ts';

const forwarding = z.object({
  /** For messages. */
  location: z.string(),
  /** The same by whichever address the place is reached. */
  identity: z.string(),
  namespace: z.string(),
  hub: z.string().optional(),
  self: z.boolean().optional(),
  allowed: allowed.optional(),
  /** Its text. Only for one of the team's own clusters: anybody else's login stays with its owner. */
  kubeconfig: z.string().optional(),
});

/** What a cluster leaves in a shared state when it is moved, so that the team's other computers follow it. */
export type Forwarding = z.output<typeof forwarding>;

export type Whereabouts = Pick<Forwarding, 'location' | 'identity'>;

export const FORWARDING_FORMAT: Format<Forwarding> = { version: 1, parse: (value) => forwarding.parse(value) };

/** With no value, it is removed. */
export async function forward(store: Store<Forwarding>, name: string, value: Forwarding | undefined): Promise<void> {
  if (!value && !(await store.read(name))) return;
  const lock = await store.lock(name, 'move');
  try {
    await (value ? lock.write(value, (await store.read(name))?.revision) : lock.remove());
  } finally {
    await lock.release();
  }
}

export const movedAway = (name: string, { location, namespace }: Forwarding): SlipwayError =>
  new SlipwayError(`"${name}" has been moved to ${location}, for which this computer has no login.`, {
    code: 'CLUSTER_MOVED',
    subject: clusterSubject(name),
    fix: `Run \`slipway move ${name} --kubeconfig FILE --namespace ${namespace}\` once, with your kubeconfig for it.`,
  });
