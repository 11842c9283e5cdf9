import { setTimeout as sleep } from 'node:timers/promises';
import type { Task } from '../../engine/step.ts';
import { codeOf, isTransient, messageOf, SlipwayError } from '../../model/error.ts';
import { type Api, type Change, problemOf } from './api.ts';
import { SUBJECT } from './settings.ts';
import { all, attribute, type Element, first, isNamed, textAt } from './xml.ts';

const UNFINISHED = ['queued', 'preRunning', 'running', 'postRunning'];
const MOST_LOST_CALLS = 6;

/** Short at first, since many tasks take no time. */
const pause = (round: number, { signal }: Task): Promise<void> =>
  sleep(Math.min(10 * 1.6 ** round, 2000), undefined, { signal }).catch(() => signal.throwIfAborted());

export const runningTasks = (entity: Element | undefined): Element[] =>
  all(entity, 'Tasks/Task').filter((each) => UNFINISHED.includes(attribute(each, 'status')));

/** Follows a task of Cloud Director to its end, and throws unless that is success. */
export async function follow(api: Api, href: string, purpose: string, task: Task): Promise<void> {
  for (let round = 0; ; round++) {
    await pause(round, task);
    const current = await api.xml(href, 'show a task', task.signal);
    const status = attribute(current, 'status');
    if (status === 'success') return;
    if (UNFINISHED.includes(status)) {
      const percent = textAt(current, 'Progress');
      task.progress(`waiting for Cloud Director to ${purpose}${percent ? `: ${percent}%` : ''}`);
      continue;
    }
    const error = first(current, 'Error');
    const reason = (attribute(error, 'message') || `the task was ${status}`).replace(/\s+/g, ' ').slice(0, 500);
    throw new SlipwayError(`Cloud Director failed to ${purpose}: ${reason.replace(/\.$/, '')}.`, {
      code: 'VCD_TASK_FAILED',
      subject: SUBJECT,
      fix: "See the task under Monitor in Cloud Director's portal, mend what it names, and repeat the command.",
      evidence: [{ source: 'task', text: `${attribute(current, 'operationName')} ${href}: ${status}` }],
      ...problemOf(attribute(error, 'minorErrorCode'), reason),
    });
  }
}

/** Makes one change through the XML API, and waits for it. */
export async function perform(api: Api, change: Change, purpose: string, task: Task): Promise<void> {
  const answer = await api.submit(change, purpose, task.signal);
  for (const each of isNamed(answer, 'Task') ? [answer] : all(answer, 'Tasks/Task'))
    await follow(api, attribute(each, 'href'), purpose, task);
}

/** An entity once no task runs on it. A task outlives a killed run, and what it makes may not show until it ends. */
export async function whenIdle(api: Api, href: string, task: Task): Promise<Element> {
  for (let round = 0; ; round++) {
    const entity = await api.xml(href, 'show a vApp or VM', task.signal);
    const [other] = runningTasks(entity);
    if (!other) return entity;
    task.progress(`${attribute(entity, 'name')} is busy with ${attribute(other, 'operationName')}`);
    await pause(round, task);
  }
}

/**
 * Runs `attempt`, which looks and then does what is missing, again while its entity is busy or a reply is lost. A
 * change whose fate was unknown may take effect between the next look and the act, so a refusal then earns one more look.
 */
export async function converge<T>(task: Task, attempt: () => Promise<T>): Promise<T> {
  for (let [round, lost, unsure] = [0, 0, false]; ; round++) {
    try {
      return await attempt();
    } catch (error) {
      const code = codeOf(error);
      if (isTransient(error)) {
        if (code !== 'VCD_BUSY' && ++lost > MOST_LOST_CALLS) throw error;
      } else if (code === 'VCD_TASK_FAILED' || !(unsure || (code === 'VCD_NAME_TAKEN' && round === 0))) throw error;
      unsure = isTransient(error);
      task.progress(messageOf(error));
      await pause(round, task);
    }
  }
}

/** Runs one piece of work at a time. */
export class Queue {
  #last: Promise<unknown> = Promise.resolve();

  run<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#last.then(work);
    this.#last = result.catch(() => {});
    return result;
  }
}
