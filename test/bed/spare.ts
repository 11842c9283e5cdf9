import { createContext } from '../../src/cli/context.ts';
import { imagesFor } from '../../src/node/install.ts';
import { prepareNode } from '../../src/node/prepare.ts';
import { inspecting } from '../../src/operations/lookup.ts';
import { requestFor } from '../../src/operations/roster.ts';
import type { TestCluster } from './cluster.ts';

/** A further container on the cluster's network, with kubeadm and a runtime on it, that Slipway's state knows nothing of. */
export async function startSpareNode(cluster: TestCluster, name: string): Promise<void> {
  const task = { signal: AbortSignal.timeout(120_000), progress: () => undefined };
  await inspecting(createContext({ env: cluster.cli.env }), cluster.name, async (session) => {
    const spare = { name, role: 'control-plane' as const, group: 'control-plane', ordinal: 100 };
    await session.adopt(spare, await session.provider.ensureMachine(requestFor(session.record, spare), task));
    const settings = await session.settings(spare, task);
    await prepareNode(
      session.host(spare),
      settings,
      { images: imagesFor(spare.role, settings.release), stamps: { prepared: 'spare', kubelet: 'spare' } },
      task,
    );
  });
}
