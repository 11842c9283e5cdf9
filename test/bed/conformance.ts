import { afterEach, describe, expect, test } from 'vitest';
import { step, Subject, task } from './conformance-subject.ts';

const NOTHING = { machines: [], namesakes: [] };

/** The clusters of one test. `settings` gets a number that no other of them has. */
export function subjects(settings: (index: number) => { spec: object; env: NodeJS.ProcessEnv }) {
  const all: Subject[] = [];
  return {
    add(short: string): Subject {
      all.push(new Subject(short, { ...settings(all.length), others: () => all }));
      return all.at(-1)!;
    },
    async removeAll(): Promise<void> {
      for (const subject of all.splice(0)) {
        await subject.close();
        const provider = await subject.open();
        await step((own) => provider.removeInfrastructure(own)).finally(() => subject.close());
      }
    },
  };
}

/** What every provider that makes machines must do. */
export function commonCases(cluster: (short: string) => Subject): void {
  test('a repeated create adopts what the first made, and the machine takes commands as root', async () => {
    const alpha = cluster('alpha');
    expect(await alpha.observe()).toEqual(NOTHING);
    const first = await alpha.create();
    await alpha.close();
    const later = await alpha.open();
    expect(await alpha.create(later)).toEqual(first);
    expect(await alpha.observe()).toEqual({
      machines: [first.machine],
      infrastructure: first.infrastructure,
      namesakes: [],
    });
    const output = await later
      .host(first.machine)
      .exec(['sh', '-c', 'id -u; cat; exit 3'], { signal: task().signal, input: 'text' });
    expect(output).toMatchObject({ exitCode: 3, stdout: '0\ntext' });
  });

  test('a stopped machine comes back with its identity and address', async () => {
    const alpha = cluster('alpha');
    const provider = await alpha.open();
    const { machine } = await alpha.create(provider);
    alpha.record({ machines: [machine] });
    await step(async (own) => provider.stopMachine?.(machine, own));
    await alpha.close();
    expect((await alpha.observe()).machines).toEqual([{ ...machine, state: 'stopped' }]);
    expect((await alpha.create()).machine).toEqual(machine);
  });

  test("removal can be repeated, finds what it was not told of, and spares a namesake's and others' machines", async () => {
    const [alpha, beta] = [cluster('alpha'), cluster('beta')];
    const ours = await alpha.create();
    await alpha.close();
    const theirs = await beta.create();
    await beta.close();
    const namesake = cluster('alpha');
    expect(await namesake.observe()).toEqual({ machines: [], namesakes: [alpha.id] });
    const stranger = await namesake.open();
    await step((own) => stranger.removeInfrastructure(own));
    expect((await alpha.observe()).machines).toEqual([ours.machine]);

    const provider = await alpha.open();
    await step((own) => provider.removeInfrastructure(own));
    await step((own) => provider.removeMachine(ours.machine, own));
    await step((own) => provider.removeInfrastructure(own));
    expect(await alpha.observe()).toEqual(NOTHING);
    expect((await beta.observe()).machines).toEqual([theirs.machine]);
  });
}

/** For a provider that has no remote API. `provider` is the spec's field of that name. */
export function providerConformance(name: string, provider: object): void {
  describe(`provider ${name}`, () => {
    const clusters = subjects(() => ({ spec: { provider }, env: process.env }));
    afterEach(clusters.removeAll);
    commonCases(clusters.add);
  });
}
