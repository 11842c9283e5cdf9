import { waitUntil } from '../../engine/wait.ts';
import { run } from '../../util/process.ts';
import type { ProviderContext } from '../provider.ts';
import { CLUSTER_ID_LABEL } from './engine.ts';

/** Engine commands outlive a killed Slipway. Those that are still making something for this cluster finish first. */
export async function awaitEarlierCalls({ clusterId, env }: ProviderContext, signal: AbortSignal): Promise<void> {
  const label = `--label=${CLUSTER_ID_LABEL}=${clusterId}`;
  await waitUntil({ signal, progress: () => undefined }, async () => {
    const { stdout } = await run('ps', ['-A', '-ww', '-o', 'args='], { env, signal }).catch(() => ({ stdout: '' }));
    return stdout.split('\n').find((line) => /^(\S*\/)?(podman|docker) /.test(line) && line.includes(label));
  });
}
