import { setTimeout as sleep } from 'node:timers/promises';
import type { Task } from '../../../engine/step.ts';
import { faultError, notYet } from './faults.ts';
import { read } from './properties.ts';
import type { Request, Soap } from './soap.ts';
import type { Ref, Xml } from './xml.ts';

export const isUnderWay = (info: Xml | undefined): boolean => /^(queued|running)$/.test(info?.text('state') ?? '');

/** A task's last state, or nothing if vCenter has forgotten it. A poll, unlike a filter, outlives the session. */
export async function outcomeOf(soap: Soap, ref: Ref, purpose: string, task: Task): Promise<Xml | undefined> {
  for (let pause = 50; ; pause = Math.min(pause * 2, 2000)) {
    const info = (await read(soap, [ref], ['info'], task.signal))[0]?.get('info');
    if (!isUnderWay(info)) return info;
    const progress = info?.text('state') === 'queued' ? 'queued' : `${info?.text('progress') ?? 0}%`;
    task.progress(`waiting for vCenter to ${purpose}: ${progress}`);
    await sleep(pause, undefined, { signal: task.signal });
  }
}

/** Starts one of vCenter's tasks, and returns its result. */
export async function perform(soap: Soap, request: Request, task: Task): Promise<Xml | undefined> {
  const { purpose } = request;
  const [started] = await soap.call(request, task.signal);
  const info = started && (await outcomeOf(soap, started.asRef, purpose, task));
  if (!info) throw notYet(`vCenter has lost the task that was to ${purpose}.`);
  if (info.text('state') === 'success') return info.get('result');
  throw faultError(purpose, info.get('error.fault'), info.text('error.localizedMessage'));
}
