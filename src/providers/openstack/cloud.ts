import { setTimeout as sleep } from 'node:timers/promises';
import type { Task } from '../../engine/step.ts';
import { isTransient, messageOf } from '../../model/error.ts';
import type { ProviderContext } from '../provider.ts';
import type { Api } from './api.ts';
import type { Settings } from './login.ts';
import type { Marks } from './names.ts';
import type { Kind, Resource } from './resources.ts';

const ATTEMPTS = 8;

/** What every part of the provider works with, for the length of one call. */
export interface Cloud extends Task {
  readonly api: Api;
  readonly context: ProviderContext;
  readonly settings: Settings;
  readonly marks: Marks;
  /** Set while observing: the first thing that would have to be done throws `Unfinished` instead. */
  readonly looking?: boolean;
}

export class Unfinished extends Error {}

/** Comes before every change of the infrastructure. */
export function intend(cloud: Cloud, what: string): void {
  if (cloud.looking) throw new Unfinished(what);
  cloud.progress(what);
}

/** Repeats work that looks before it acts, since a call that failed or got no answer may still have taken effect. */
export async function persist<T>(task: Task, work: (attempt: number) => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await work(attempt);
    } catch (error) {
      if (!isTransient(error) || attempt === ATTEMPTS) throw error;
      task.progress(messageOf(error));
      await sleep(100 * 2 ** (attempt - 1), undefined, { signal: task.signal });
    }
  }
}

/** Polls quickly at first, and then no more often than a shared cloud would like. */
export async function poll(task: Task, missing: () => Promise<string | undefined>): Promise<void> {
  for (let pause = 30; ; pause = Math.min(pause * 1.5, 3000)) {
    const reason = await persist(task, missing);
    if (reason === undefined) return;
    task.progress(reason);
    await sleep(pause, undefined, { signal: task.signal });
  }
}

const age = ({ created_at = '', id }: Resource): string => `${created_at} ${id}`;

/** The cluster's own resources of Neutron or Octavia, the oldest first. */
export async function owned<T extends Resource>({ api, marks, signal }: Cloud, kind: Kind<T>): Promise<T[]> {
  const { description } = marks;
  const { project } = await api.session(signal);
  // A service may ignore a filter, and another project may share a network that copies the description.
  return (await api.list(kind, { description, project_id: project.id }, signal))
    .filter((each) => each.description === description && each.project_id === project.id)
    .toSorted((a, b) => age(a).localeCompare(age(b)));
}

/** The cluster's resource of this name, or the one that `isIt` picks, made if there is none. */
export function obtain<T extends Resource>(
  cloud: Cloud,
  kind: Kind<T>,
  fields: { readonly name?: string; readonly [field: string]: unknown },
  isIt: (resource: T) => boolean = ({ name }) => name === fields.name,
): Promise<T> {
  const { api, marks, signal } = cloud;
  const existing = async (): Promise<T[]> => (await owned(cloud, kind)).filter(isIt);
  return persist(cloud, async (attempt) => {
    const [found] = await existing();
    if (found) return found;
    intend(cloud, fields.name ? `creating the ${kind.noun} ${fields.name}` : `creating a ${kind.noun}`);
    const made = await api.create(kind, { ...fields, description: marks.description }, signal);
    // An earlier attempt may have come through late.
    for (const { id } of attempt > 1 ? await existing() : []) if (id !== made.id) await api.remove(kind, id, signal);
    return made;
  });
}
