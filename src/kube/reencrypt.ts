import type { Task } from '../engine/step.ts';
import { messageOf, SlipwayError } from '../model/error.ts';
import type { Evidence } from '../model/finding.ts';
import { mapLimit } from '../util/concurrency.ts';
import { type KubeClient, statusOf } from './client.ts';
import type { EtcdClient } from './etcd.ts';

/** A Secret may hold 1 MiB, and a page must fit in one reply. */
const PAGE = 50;
const AT_ONCE = 8;
const MOST_PASSES = 4;

interface Range {
  readonly kvs?: readonly { readonly key: string; readonly value?: string }[];
  readonly more?: boolean;
}

export interface Storage {
  readonly etcd: Pick<EtcdClient, 'call'>;
  /** The API servers' --etcd-prefix. */
  readonly root: string;
  /** How a value begins that is encrypted with the wanted key. */
  readonly prefix: string;
}

const encode = (text: string): string => Buffer.from(text).toString('base64');

/** Page by page, the Secrets that etcd holds under another key or in the clear, as NAMESPACE/NAME. */
async function* stalePages(
  { etcd, root, prefix }: Storage,
  signal: AbortSignal,
): AsyncIterable<{ stale: string[]; size: number }> {
  const folder = `/${root}/secrets/`.replace(/\/+/g, '/');
  // The character after "/" ends the range.
  const end = encode(`${folder.slice(0, -1)}0`);
  for (let from = folder; ;) {
    const { kvs = [], more } = await etcd.call<Range>(
      'kv/range',
      { key: encode(from), range_end: end, limit: PAGE },
      signal,
    );
    const entries = kvs.map(({ key, value = '' }) => ({
      key: Buffer.from(key, 'base64').toString(),
      start: Buffer.from(value.slice(0, prefix.length * 2), 'base64').toString('latin1'),
    }));
    yield {
      stale: entries.filter(({ start }) => !start.startsWith(prefix)).map(({ key }) => key.slice(folder.length)),
      size: kvs.length,
    };
    if (!more) return;
    from = `${entries.at(-1)?.key}\0`;
  }
}

/** An empty patch changes nothing, but the API server stores again what it read with a key that no longer writes. */
async function rewrite(api: Pick<KubeClient, 'patch'>, secret: string, signal: AbortSignal): Promise<Evidence> {
  const [namespace, name] = secret.split('/').map(encodeURIComponent);
  const source = `Secret ${secret}`;
  try {
    await api.patch(`/api/v1/namespaces/${namespace}/secrets/${name}`, {}, 'merge', signal);
    return { source, text: 'the API server took the write, and stored it under another key' };
  } catch (error) {
    if (statusOf(error) === undefined) throw error;
    return { source, text: messageOf(error) };
  }
}

/**
 * Rewrites Secrets until etcd itself shows that every one has the wanted key. So it resumes anywhere, and takes no API
 * server's word for it. Returns how many there are.
 */
export async function reencryptSecrets(api: Pick<KubeClient, 'patch'>, storage: Storage, task: Task): Promise<number> {
  for (let pass = 1; ; pass++) {
    const outcomes: Evidence[] = [];
    let total = 0;
    for await (const { stale, size } of stalePages(storage, task.signal)) {
      outcomes.push(...(await mapLimit(stale, AT_ONCE, (secret) => rewrite(api, secret, task.signal))));
      task.progress(`${(total += size)} Secrets read, ${outcomes.length} rewritten`);
    }
    if (outcomes.length === 0) return total;
    if (pass < MOST_PASSES) continue;
    throw new SlipwayError(
      `${outcomes.length} of the ${total} Secrets cannot be stored with the new key. The old key is kept.`,
      {
        code: 'SECRETS_NOT_REWRITTEN',
        evidence: outcomes.slice(0, 10),
        fix: 'Let them be updated, as an admission webhook or policy may refuse that, or delete them. Then repeat the command.',
      },
    );
  }
}
