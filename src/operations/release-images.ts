import { imagesOf } from '../addons/workloads.ts';
import type { Step, Task } from '../engine/step.ts';
import { machineSubject } from '../model/finding.ts';
import { stageImages } from '../node/staging.ts';
import { cachedImages } from '../release/index.ts';
import type { Architecture, Image } from '../release/release.ts';
import type { MachineRecord } from '../state/record.ts';
import { isStaying, nodesOf } from './roster.ts';
import type { Session } from './session.ts';

/** The imported images that the cluster's add-ons use. */
export const addonImages = ({ context, record }: Session, architecture: Architecture): Promise<Image[]> =>
  cachedImages(context, imagesOf(record.addons.wanted), architecture);

async function upload(session: Session, machine: MachineRecord, task: Task): Promise<void> {
  const { architecture } = await session.facts(machine, task.signal);
  await stageImages(session.host(machine), await addonImages(session, architecture as Architecture), task);
}

/** Before an add-on is installed or changed, nodes that were prepared earlier get its imported images. */
export async function withImageSteps(session: Session, steps: readonly Step[]): Promise<readonly Step[]> {
  const isChange = ({ id, change }: Step): boolean => id.startsWith('addon/') && change !== undefined;
  if (!steps.some(isChange)) return steps;
  const cached = await Promise.all([addonImages(session, 'amd64'), addonImages(session, 'arm64')]);
  if (cached.flat().length === 0) return steps;
  const ids = steps.map(({ id }) => id);
  const uploads = nodesOf(session.record)
    .filter((machine) => isStaying(machine) && !machine.joining && !ids.includes(`prepare/${machine.name}`))
    .map((machine): Step => ({
      id: `images/${machine.name}`,
      title: 'importing images',
      subject: machineSubject(machine.name),
      needs: ids.filter((id) => id === 'look-again' || id === `start/${machine.name}`),
      timeoutMs: 30 * 60_000,
      run: (task) => upload(session, machine, task),
    }));
  const needs = uploads.map(({ id }) => id);
  return [
    ...uploads,
    ...steps.map((step) => (isChange(step) ? { ...step, needs: [...(step.needs ?? []), ...needs] } : step)),
  ];
}
