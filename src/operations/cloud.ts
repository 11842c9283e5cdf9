import type { Task } from '../engine/step.ts';
import { waitUntil } from '../engine/wait.ts';
import { isUninitialized, type Node } from '../kube/objects.ts';
import type { Check } from '../model/results.ts';
import { awaitsCloudController } from '../spec/groups.ts';
import type { Session } from './session.ts';

/** The nodes, of all or of those named, that the cloud controller has yet to let pods onto. */
export async function uninitializedNodes(session: Session, signal: AbortSignal, only?: string): Promise<string[]> {
  if (!awaitsCloudController(session.record.cluster.spec)) return [];
  const api = await session.clients.endpoint();
  const nodes = await api.list<Node>(`/api/v1/nodes${only ? `?fieldSelector=metadata.name%3D${only}` : ''}`, signal);
  return nodes.filter(isUninitialized).map(({ metadata }) => metadata.name);
}

export const awaitingController = (names: readonly string[]): string =>
  `waiting for the cloud controller to initialise ${names.slice(0, 5).join(', ')}${names.length > 5 ? ' and others' : ''}`;

/** The proof's `cloud-controller` check. Its probes tolerate every taint, so they would not notice. */
export async function proveCloudController(session: Session, patienceMs: number, task: Task): Promise<Check[]> {
  if (!awaitsCloudController(session.record.cluster.spec)) return [];
  const name = 'cloud-controller';
  const due = Date.now() + patienceMs;
  let check: Check = { name, status: 'unknown', detail: 'the Nodes could not be read' };
  await waitUntil(
    task,
    async () => {
      const waiting = await uninitializedNodes(session, task.signal).catch(() => undefined);
      if (waiting?.length === 0) check = { name, status: 'passed', detail: 'it has initialised every node' };
      else if (waiting) check = { name, status: 'failed', detail: `it has not initialised ${waiting.join(', ')}` };
      if (check.status === 'passed' || Date.now() >= due) return undefined;
      return waiting ? awaitingController(waiting) : 'waiting for the API';
    },
    1000,
  );
  return [check];
}
