import { rmSync } from 'node:fs';
import { Dice } from './dice.ts';
import { FAULTS } from './faults.ts';
import { LivingCluster } from './living-cluster.ts';
import { OPERATIONS } from './operations.ts';
import { assertProven, type Soak } from './soak.ts';

/** Every kind if there is room, and one upgrade. The control planes grow early and shrink late, so both sizes get work. */
function drawOperations(dice: Dice, count: number): string[] {
  const repeatable = Object.keys(OPERATIONS).filter((kind) => kind !== 'upgrade' && kind !== 'scale-control-planes');
  if (count < 4) return dice.deal(repeatable, count);
  const kinds = dice.shuffle(['upgrade', ...dice.deal(repeatable, count - 3)]);
  kinds.splice(dice.below(count / 2), 0, 'scale-control-planes');
  kinds.splice(kinds.length - dice.below(count / 3), 0, 'scale-control-planes');
  return kinds;
}

/** One cluster's life: operations under faults, and then its deletion. `wanted` is a number, or the kinds in order. */
export async function runLife(soak: Soak, seed: string, wanted: number | string[]): Promise<void> {
  const { cluster, user, tally } = soak;
  const deck = new Dice(seed, 'operations');
  const kinds = typeof wanted === 'number' ? drawOperations(deck, wanted) : wanted;
  const faults = deck.deal(FAULTS, kinds.length);
  const living = new LivingCluster(cluster, user);
  let exists = false;

  for (const [index, kind] of kinds.entries()) {
    if (soak.isOver) return;
    exists ||= await soak.attempt(`creation before operation ${index + 1}`, () => living.create());
    if (!exists) continue;
    const { controlPlanes, workers } = living.shape;
    exists = await soak.attempt(`operation ${index + 1}, ${kind} on ${controlPlanes} + ${workers}`, async () => {
      await living.writeKept(`before-${index + 1}`);
      const dice = new Dice(seed, 'operation', index);
      await OPERATIONS[kind]!({ living, name: cluster.name, user, dice, fault: faults[index]! });
      // The restart may have come after the proof, or hit a node that it left out.
      if (user.landed.includes('restart')) assertProven(await user.run('verify', cluster.name));
      await living.assertSettled();
      tally.add('operations', kind);
    });
  }
  if (!exists) return;
  await soak.attempt('the last proof and the deletion', async () => {
    assertProven(await user.run('verify', cluster.name));
    await soak.assertLeaksWouldShow();
    rmSync(living.backups, { recursive: true, force: true });
    await soak.deleteCluster(undefined, deck);
  });
}
