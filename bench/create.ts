// Times the creation of examples/local-ha.yaml against kubeadm in the order of its guide: from prepared nodes, and whole.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parse } from 'yaml';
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
import { BIN, launch, succeeding } from '../test/bed/cli.ts';
import { TestCluster } from '../test/bed/cluster.ts';
import { assertSealed, TEST_PREFIX } from '../test/bed/seal.ts';
import { describeComputer, inTurn, median, seconds } from './rounds.ts';
import { serialKubeadm, stageImport, stageSerialKubeadm } from './serial-kubeadm.ts';

assertSealed();
const EXAMPLE = 'examples/local-ha.yaml';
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

/** The CPU seconds that the whole computer has spent. */
function busySeconds(): number {
  const [user, nice, system, , , irq, soft] = readFileSync('/proc/stat', 'utf8').split(/\s+/).slice(1).map(Number);
  return (user! + nice! + system! + irq! + soft!) / 100;
}

/** Both sides get their nodes from the same steps. `use` is given the other steps, and the seconds that those took. */
async function onPreparedNodes<T>(use: (session: Session, rest: Step[], start: number) => Promise<T>): Promise<T> {
  const spec = await loadSpec(EXAMPLE);
  spec.cluster.metadata.name = `${TEST_PREFIX}bench`;
  const { record } = await desiredRecord(context, { spec, releaseSource: 'packages' }, undefined);
  return Session.over(context, record, async (session) => {
    const { findings, steps } = await checkAndPlan(session, false);
    refuseOnErrors(findings);
    const prepares = ({ id }: Step) => /^(release|infrastructure|machine\/|prepare\/)/.test(id);
    try {
      const start = await seconds(() => runSteps(steps.filter(prepares), context));
      return await use(
        session,
        steps.filter((step) => !prepares(step)),
        start,
      );
    } finally {
      await session.provider.removeInfrastructure(task());
    }
  });
}

const serialSide = () =>
  onPreparedNodes(async (session, _, start) => {
    const importing = await seconds(await stageImport(session, task()));
    await stageSerialKubeadm(session, task());
    const prepared = await seconds(() => serialKubeadm(session, task()).then(() => awaitReady(session)));
    return { start, importing, prepared, whole: start + importing + prepared };
  });

/** The built command, as a user runs it. */
async function wholeApply() {
  const cluster = new TestCluster('bench', parse(readFileSync(EXAMPLE, 'utf8')).spec);
  const env = { ...cluster.cli.env, BENCH_CPU_FILE: join(home, 'cpu.json') };
  try {
    const before = busySeconds();
    const args = ['--require=./bench/own-cpu.cjs', BIN, 'apply', '-f', cluster.file];
    const whole = (await succeeding(launch(process.execPath, args, env).done)).seconds;
    const { own, children } = JSON.parse(readFileSync(env.BENCH_CPU_FILE, 'utf8'));
    return { whole, total: busySeconds() - before, own, children };
  } finally {
    await cluster.dispose();
  }
}

const slipwaySide = async () => ({
  prepared: await onPreparedNodes((session, rest) =>
    seconds(() => runSteps(rest, context).then(() => awaitReady(session))),
  ),
  ...(await wholeApply()),
});

const rounded = (times: object) =>
  Object.entries(times)
    .map(([name, time]) => `${name} ${time.toFixed(1)}`)
    .join(', ');

console.log(describeComputer());
const ratios: number[][] = [];
try {
  for await (const [serial, ours] of inTurn(Number(process.argv[2] ?? 3), serialSide, slipwaySide)) {
    console.log(`seconds of kubeadm: ${rounded(serial)}\nseconds of Slipway: ${rounded(ours)}`);
    const { prepared, whole, own, children, total } = ours;
    ratios.push([prepared / serial.prepared, whole / serial.whole, own / total, (own + children) / total]);
  }
} finally {
  rmSync(home, { recursive: true, force: true });
}
const ROWS = [
  'from prepared nodes (at most 0.65)',
  'the whole apply (at most 0.6)',
  "Slipway's share of the computer's CPU time (under 0.1)",
  "the same with the container engine's commands",
];
for (const [index, row] of ROWS.entries()) {
  const values = ratios.map((round) => round[index]!);
  console.log(`${row}: median ${median(values).toFixed(3)} of ${values.map((value) => value.toFixed(3)).join(', ')}`);
}
