import { randomUUID } from 'node:crypto';
import { attributes, errorXml, found, Refusal, XMLNS } from './protocol.ts';

export interface FakeTask {
  readonly id: string;
  readonly operation: string;
  /** The entities that refuse other changes while it runs. The first is its owner. */
  readonly holds: readonly string[];
  status: 'queued' | 'running' | 'success' | 'error' | 'aborted';
  error?: Refusal;
}

/** Every change is a task that takes a while, and goes on whatever becomes of the client. */
export class Tasks {
  readonly all: FakeTask[] = [];
  /** How often a change was refused for meeting another. */
  busyRefusals = 0;
  /** Runs before each task's effect. It may hold the task up, throw a `Refusal` to fail it, or abort it. */
  before: (task: FakeTask) => unknown = () => {};

  running(id: string): FakeTask[] {
    return this.all.filter(({ holds, status }) => holds.includes(id) && ['queued', 'running'].includes(status));
  }

  requireIdle(...ids: string[]): void {
    const [other] = ids.flatMap((id) => this.running(id));
    if (!other) return;
    this.busyRefusals++;
    throw new Refusal(400, 'BUSY_ENTITY', `The entity is busy completing an operation ${other.operation}.`);
  }

  start(operation: string, holds: string[], effect: () => unknown, onFailure?: () => void): FakeTask {
    this.requireIdle(...holds);
    const task: FakeTask = { id: randomUUID(), operation, holds, status: 'queued' };
    this.all.push(task);
    const run = async (): Promise<void> => {
      task.status = 'running';
      try {
        await this.before(task);
        if (task.status !== 'running') return onFailure?.();
        await effect();
        task.status = 'success';
      } catch (error) {
        task.error = error instanceof Refusal ? error : new Refusal(500, 'INTERNAL_SERVER_ERROR', String(error));
        task.status = 'error';
        onFailure?.();
      }
    };
    setTimeout(run, 5);
    return task;
  }

  get(id: string): FakeTask {
    return found(this.all.find((task) => task.id === id));
  }
}

export const taskXml = (origin: string, { id, operation, status, error }: FakeTask): string =>
  `<Task ${XMLNS} ${attributes({ name: 'task', href: `${origin}/api/task/${id}`, operationName: operation, status })}>
    ${error ? errorXml(error) : ''}
  </Task>`;
