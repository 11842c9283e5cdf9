import { Dice } from './dice.ts';
import { FAULTS } from './faults.ts';
import { assertProven, type Soak } from './soak.ts';

const spared = (count: number) => Array<undefined>(count).fill(undefined);

/** Creates a cluster and deletes it, again and again under one name. */
export async function runRounds(soak: Soak, seed: string, count: number): Promise<void> {
  const { cluster, user, tally } = soak;
  const deck = new Dice(seed, 'rounds');
  const workers = deck.deal([0, 0, 0, 0, 0, 1], count);
  const ofCreate = deck.deal([...FAULTS, ...spared(5)], count);
  const ofDelete = deck.deal(['kill', 'kill', 'interrupt', 'drop-node', 'restart', ...spared(5)] as const, count);

  for (let index = 0; index < count && !soak.isOver; index++) {
    const dice = new Dice(seed, 'round', index);
    const shape = workers[index] ? 'with a worker' : 'one node';
    await soak.attempt(`round ${index + 1}, ${shape}`, async () => {
      cluster.write({ workers: workers[index] ? [{ name: 'general' }] : [] });
      const attack = { fault: ofCreate[index], dice, length: 1 };
      const created = await user.runUnder(attack, 'apply', '-f', cluster.file, '--yes');
      assertProven(created);
      // The first round may have built the node image.
      if (index > 0 && user.landed.length === 0 && !workers[index]) user.creationSeconds = created!.seconds;
      if (user.landed.includes('restart')) assertProven(await user.run('verify', cluster.name));
      await soak.assertLeaksWouldShow();
      await soak.deleteCluster(ofDelete[index], dice);
      tally.add('rounds', shape);
    });
  }
}
