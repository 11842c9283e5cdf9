import * as z from 'zod';
import type { Host } from '../host/host.ts';
import { quote } from '../host/quote.ts';
import { parseReport, runScript } from '../host/script.ts';
import { readAsset } from '../util/assets.ts';

const owner = z.object({
  /** New for each command. */
  run: z.string(),
  /** The generation that it brought the cluster to. */
  generation: z.number(),
  user: z.string(),
  host: z.string(),
  operation: z.string(),
  since: z.string(),
  /** Where its state is. */
  store: z.string(),
});

/** A command that holds the cluster, or was the last to change it. */
export type Owner = z.output<typeof owner>;

export interface Lease {
  readonly run: string;
  /** See `Lock.copy`. */
  readonly copy: string;
  readonly leftMs: number;
  readonly holder: Owner | undefined;
}

/** What one control plane knows of who manages its cluster. */
export interface Keeper {
  /** The id of the cluster that the machine belongs to, if Slipway has claimed it. */
  readonly cluster: string | undefined;
  readonly generation: number;
  readonly owner: Owner | undefined;
  /** Only one that has not expired. */
  readonly lease: Lease | undefined;
}

export interface LeaseRequest {
  /**
   * `take` gets or renews the lease unless another holds it or the machine is of a later generation. `own` also leaves
   * the holder's name and generation. `seize` gets the lease whatever stands there.
   */
  readonly action: 'take' | 'own' | 'seize' | 'release';
  readonly clusterId: string;
  readonly copy: string;
  readonly holder: Owner;
  readonly validMs: number;
}

export function parseOwner(text: string | undefined): Owner | undefined {
  try {
    return owner.parse(JSON.parse(Buffer.from(text ?? '', 'base64').toString()));
  } catch {
    return undefined;
  }
}

/** What stood on the machine before the request, and whether it was granted. */
export type LeaseAnswer = Keeper & { readonly granted: boolean };

async function ask(host: Host, variables: Record<string, string | number>, signal: AbortSignal): Promise<LeaseAnswer> {
  const settings = Object.entries(variables).map(([name, value]) => `${name}=${quote(String(value))}`);
  const text = [...settings, readAsset('node/lease.sh')].join('\n');
  const all = parseReport(await runScript(host, { purpose: "keep the cluster's lock", lock: 'lease', text }, signal));
  const [run, copy = '', left, holder] = all('lease')[0]?.split(' ') ?? [];
  return {
    cluster: all('cluster')[0] || undefined,
    generation: Number(all('generation')[0] ?? 0),
    owner: parseOwner(all('owner')[0]),
    lease: run ? { run, copy, leftMs: Number(left) * 1000, holder: parseOwner(holder) } : undefined,
    granted: all('granted').length > 0,
  };
}

export const readKeeper = (host: Host, signal: AbortSignal): Promise<Keeper> => ask(host, { ACTION: 'look' }, signal);

export function requestLease(host: Host, request: LeaseRequest, signal: AbortSignal): Promise<LeaseAnswer> {
  const { action, clusterId, copy, holder, validMs } = request;
  const variables = {
    ACTION: action,
    CLUSTER: clusterId,
    RUN: holder.run,
    COPY: copy,
    GENERATION: holder.generation,
    SECONDS_VALID: Math.ceil(validMs / 1000),
    HOLDER: Buffer.from(JSON.stringify(holder)).toString('base64'),
  };
  return ask(host, variables, signal);
}
