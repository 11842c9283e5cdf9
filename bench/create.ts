import { mkdtempSync, rmSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { createContext } from '../src/cli/context.ts';
import { runSteps } from '../src/engine/run.ts';
import type { Step } from '../src/engine/step.ts';
import { waitUntil } from '../src/engine/wait.ts';
import { isNodeReady, isPodReady, type Node, type Pod } from '../src/kube/objects.ts';
import { refuseOnErrors } from '../src/model/error.ts';
import { desiredRecord } from '../src/operations/desired.ts';
import { checkAndPlan } from '../src/operations/plan.ts';
import { controlPlanesOf } from '../src/operations/roster.ts';
import { Session } from '../src/operations/session.ts';
import { loadSpec } from '../src/spec/load.ts';
import { assertSealed, TEST_PREFIX } from '../test/bed/seal.ts';
import { serialKubeadm, stageSerialKubeadm } from './serial-kubeadm.ts';

assertSealed();
const rounds = Number(process.argv[2] ?? 3);
const home = mkdtempSync(join(tmpdir(), 'slipway-bench-'));
const context = createContext({ env: { ...process.env, SLIPWAY_HOME: home } });
const task = () => ({ signal: AbortSignal.timeout(300_000), progress: () => undefined });

/** The end point of both: every Node is Ready, and so are kube-proxy on each and both CoreDNS pods. */
async function awaitReady(session: Session) {
  const api = await session.clients.apiServer(controlPlanesOf(session.record)[0]!);
  const { length } = session.record.machines;
  const waiting = task();
  const path = `/api/v1/namespaces/kube-system/pods?labelSelector=${encodeURIComponent('k8s-app in (kube-proxy,kube-dns)')}`;
  await waitUntil(
    waiting,
    async () => {
      const nodes = (await api.list<Node>('/api/v1/nodes', waiting.signal)).filter(isNodeReady);
      const pods = (await api.list<Pod>(path, waiting.signal)).filter(isPodReady);
      return nodes.length === length && pods.length === length + 2 ? undefined : 'not ready';
    },
    500,
  );
}

/** Seconds from five prepared nodes to the end point. Both sides get their nodes from the same steps. */
async function measure(side: 'slipway' | 'serial'): Promise<number> {
  const spec = await loadSpec('examples/local-ha.yaml');
  spec.cluster.metadata.name = `${TEST_PREFIX}bench`;
  const { record } = await desiredRecord(context, { spec, releaseSource: 'packages' }, undefined);
  return Session.over(context, record, async (session) => {
    const { findings, steps } = await checkAndPlan(session, false);
    refuseOnErrors(findings);
    const prepares = ({ id }: Step) => /^(release|infrastructure|machine\/|prepare\/)/.test(id);
    try {
      await runSteps(steps.filter(prepares), context);
      if (side === 'serial') await stageSerialKubeadm(session, task());
      const started = performance.now();
      await (side === 'serial'
        ? serialKubeadm(session, task())
        : runSteps(
            steps.filter((step) => !prepares(step)),
            context,
          ));
      await awaitReady(session);
      return (performance.now() - started) / 1000;
    } finally {
      await session.provider.removeInfrastructure(task());
    }
  });
}

console.log(`${cpus().length} x ${cpus()[0]?.model}\n\nround  serial  Slipway  ratio`);
const ratios: number[] = [];
for (let round = 1; round <= rounds; round++) {
  const times = { serial: 0, slipway: 0 };
  // Each side goes first in turn, so that neither always meets a warmer machine.
  for (const side of round % 2 ? (['serial', 'slipway'] as const) : (['slipway', 'serial'] as const))
    times[side] = await measure(side);
  ratios.push(times.slipway / times.serial);
  console.log(
    `${String(round).padEnd(5)} ${times.serial.toFixed(1).padStart(5)} s  ${times.slipway.toFixed(1).padStart(5)} s   ${ratios.at(-1)!.toFixed(2)}`,
  );
}
const sorted = ratios.toSorted((a, b) => a - b);
console.log(`\nmedian ratio: ${((sorted[(rounds - 1) >> 1]! + sorted[rounds >> 1]!) / 2).toFixed(2)}`);
rmSync(home, { recursive: true, force: true });
