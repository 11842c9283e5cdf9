import { isDeepStrictEqual } from 'node:util';
import { statusOf } from '../kube/client.ts';
import { messageOf } from '../model/error.ts';
import type { EventBody } from '../model/event.ts';
import type { Finding } from '../model/finding.ts';
import {
  type ClusterCondition,
  type ClusterResource,
  clustersPath,
  type ClusterStatus,
  type Phase,
} from '../state/secrets-resource.ts';
import type { Surroundings } from './settings.ts';

const PROGRESS_MS = 2000;
const WRITE_MS = 15_000;
const LONGEST_MESSAGE = 200;
const LONGEST_EVENT = 1000;
const LONGEST_CONDITION = 4000;
const OF_PHASE = ['Ready', 'Reconciling', 'Stalled'];
const REPEAT_MS = 30 * 60_000;

/** The engine's advice names flags, for which a resource has an annotation. */
const ADVICE = / --(drop-groups|prune-data|abandon-unreachable|allow-removed-apis)\b/;

function describe({ message, evidence = [], fix }: Finding): string {
  const flag = ADVICE.exec(fix)?.[1];
  const quoted = evidence.slice(0, 3).map(({ source, text }) => `[${source}: ${text.slice(0, 300)}]`);
  return [message, ...quoted, fix, ...(flag ? [`Here, that is the annotation slipway.dev/allow=${flag}.`] : [])].join(
    ' ',
  );
}

/** `API_UNREACHABLE` as `ApiUnreachable`, which is how Kubernetes writes reasons. */
const reasonOf = (code: string): string => code.toLowerCase().replace(/(?:^|_)(.)/g, (_, first) => first.toUpperCase());

export type Standing = Required<Pick<ClusterCondition, 'status' | 'reason' | 'message'>>;

/** One resource's status and events. Nothing fails for want of them, and a later write makes up for a lost one. */
export class Report {
  readonly #surroundings: Surroundings;
  readonly #told = new Map<string, number>();
  readonly #running = new Map<string, string>();
  #resource: ClusterResource;
  #status: ClusterStatus;
  #written: ClusterStatus;
  #writing: Promise<void> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;

  constructor(surroundings: Surroundings, resource: ClusterResource) {
    this.#surroundings = surroundings;
    this.#resource = resource;
    this.#status = this.#written = resource.status ?? {};
  }

  get status(): ClusterStatus {
    return this.#status;
  }

  /** From now on, what is said is about this version of the resource. */
  about(resource: ClusterResource): void {
    this.#resource = resource;
  }

  /** Goes out with the next write. */
  note(fields: ClusterStatus): void {
    this.#status = { ...this.#status, ...fields };
  }

  working(phase: Phase, message: string): Promise<void> {
    this.event('Normal', phase, message);
    return this.#enter(phase, phase, message, message, 'Reconciling');
  }

  ready(): Promise<void> {
    if (this.#status.phase !== 'Ready') this.event('Normal', 'Ready', 'The cluster works.', { always: true });
    return this.#enter('Ready', 'Ready', '', 'The cluster works.', 'Ready');
  }

  paused(message: string): Promise<void> {
    this.event('Normal', 'Paused', message);
    return this.#enter('Paused', 'Paused', message, message, undefined);
  }

  /** `Degraded` is what a look at the cluster has found. In the other phases, what was asked for has not been done. */
  trouble(phase: 'Degraded' | 'Failed' | 'Deleting', findings: readonly Finding[]): Promise<void> {
    const [first] = findings;
    const [reason, detail] = [reasonOf(first?.code ?? phase), findings.slice(0, 5).map(describe).join('\n')];
    if (first) this.warn(first);
    const summary = first?.evidence?.find(({ source }) => source === 'likely cause')?.text ?? first?.message ?? '';
    return this.#enter(phase, reason, summary, detail, phase === 'Degraded' ? undefined : 'Stalled');
  }

  /** Sets or removes a condition that does not follow from the phase. It goes out with the next write. */
  stands(type: string, standing: Standing | undefined): void {
    const others = this.#status.conditions?.filter((each) => each.type !== type) ?? [];
    this.note({ conditions: standing ? [...others, this.#condition(type, standing)] : others });
    if (standing?.status === 'False') this.event('Warning', standing.reason, standing.message);
  }

  warn(finding: Finding): void {
    this.event('Warning', reasonOf(finding.code), describe(finding));
  }

  /** Takes an operation's events. */
  readonly emit = (event: EventBody): void => {
    // That finding says that the command line does not repair.
    if (event.type === 'finding' && !event.finding.message.startsWith('spec.repair ')) this.warn(event.finding);
    if (event.type === 'note') this.#log('info', event.message);
    if (event.type === 'bundle-saved') this.#log('info', `The evidence is in ${event.path}.`);
    if (!('step' in event)) return;
    const doing = `${event.subject.name}: ${event.title}`;
    if (event.type === 'step-started') this.#running.set(event.step, doing);
    else if ('detail' in event) this.#running.set(event.step, `${doing}: ${event.detail}`);
    else this.#running.delete(event.step);
    if (event.type === 'step-finished' && event.subject.kind === 'Machine') this.event('Normal', 'Done', doing);
    // The step that began first is the one that the others wait for.
    const [oldest] = this.#running.values();
    if (oldest === undefined) return;
    this.note({ message: oldest.slice(0, LONGEST_MESSAGE) });
    this.#timer ??= setTimeout(() => void this.flush(), PROGRESS_MS).unref();
  };

  /** The same is not said twice within half an hour. */
  event(type: 'Normal' | 'Warning', reason: string, message: string, { always = false } = {}): void {
    const { apiVersion, kind, metadata } = this.#resource;
    const { name, namespace, uid } = metadata;
    const now = new Date();
    for (const [key, time] of this.#told) if (now.getTime() - time > REPEAT_MS) this.#told.delete(key);
    if (this.#told.has(message) && !always) return;
    this.#told.set(message, now.getTime());
    this.#log(type === 'Normal' ? 'info' : 'warning', message);
    const event = {
      metadata: { generateName: `${name}-` },
      involvedObject: { apiVersion, kind, name, namespace, uid },
      source: { component: 'slipway-manager' },
      type,
      reason,
      message: message.slice(0, LONGEST_EVENT),
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
    };
    const path = `/api/v1/namespaces/${namespace}/events`;
    void this.#surroundings.api.create(path, event, AbortSignal.timeout(WRITE_MS)).catch(() => undefined);
  }

  flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return (this.#writing = this.#writing.then(async () => {
      const [status, { name, namespace, uid }] = [this.#status, this.#resource.metadata];
      if (isDeepStrictEqual(status, this.#written)) return;
      const patch = [
        { op: 'test', path: '/metadata/uid', value: uid },
        { op: 'add', path: '/status', value: status },
      ];
      try {
        const path = `${clustersPath(namespace, name)}/status`;
        await this.#surroundings.api.patch(path, patch, 'json', AbortSignal.timeout(WRITE_MS));
        this.#written = status;
      } catch (error) {
        if (statusOf(error) !== 404) this.#log('warning', `The status was not written: ${messageOf(error)}`);
      }
    }));
  }

  #enter(phase: Phase, reason: string, summary: string, detail: string, holding: string | undefined): Promise<void> {
    const observedGeneration = this.#resource.metadata.generation ?? 0;
    const conditions = OF_PHASE.map((type): ClusterCondition => {
      const status = type === holding ? 'True' : phase === 'Paused' && type === 'Ready' ? 'Unknown' : 'False';
      const message = type === 'Ready' || type === holding ? detail.slice(0, LONGEST_CONDITION) : '';
      return this.#condition(type, { status, reason, message });
    });
    conditions.push(...(this.#status.conditions?.filter(({ type }) => !OF_PHASE.includes(type)) ?? []));
    this.#running.clear();
    this.note({ phase, message: summary.slice(0, LONGEST_MESSAGE), observedGeneration, conditions });
    return this.flush();
  }

  #condition(type: string, standing: Standing): ClusterCondition {
    const before = this.#status.conditions?.find((each) => each.type === type && each.status === standing.status);
    const lastTransitionTime = before?.lastTransitionTime ?? new Date().toISOString().replace(/\.\d+/, '');
    return { type, ...standing, observedGeneration: this.#resource.metadata.generation ?? 0, lastTransitionTime };
  }

  #log(level: 'info' | 'warning', message: string): void {
    const { namespace, name } = this.#resource.metadata;
    this.#surroundings.log({ level, cluster: `${namespace}/${name}`, message });
  }
}
