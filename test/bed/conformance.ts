import { randomUUID } from 'node:crypto';
import { afterEach, describe, expect, test } from 'vitest';
import { createAuthority } from '../../src/kubeadm/pki.ts';
import { openProvider } from '../../src/providers/index.ts';
import type { MachineRequest, Provider } from '../../src/providers/provider.ts';
import { parseCluster } from '../../src/spec/load.ts';
import { cachedRelease } from './cluster.ts';
import { assertSealed, TEST_PREFIX } from './seal.ts';

const task = () => ({ signal: AbortSignal.timeout(120_000), progress: () => undefined });

/** What every provider that makes machines must do. `provider` is the spec's field of that name. */
export function providerConformance(name: string, provider: object): void {
  const opened: Provider[] = [];

  /** One cluster. Each call of `open` is a new process, which has only what the provider asked to remember. */
  async function cluster(short: string) {
    assertSealed();
    const spec = parseCluster({ metadata: { name: TEST_PREFIX + short }, spec: { provider } });
    const request: MachineRequest = {
      name: `${spec.metadata.name}-cp-1`,
      role: 'control-plane',
      group: spec.spec.controlPlane,
      ordinal: 0,
    };
    const memory = new Map<string, string>();
    const context = {
      clusterId: randomUUID(),
      cluster: spec,
      env: process.env,
      caCertificate: (await createAuthority('test')).certificate,
      requests: () => [request],
      recall: (key: string) => memory.get(key),
      remember: async (key: string, value: string) => void memory.set(key, value),
      secret: () => Promise.reject(new Error('No credential was set up.')),
      release: () => cachedRelease(),
    };
    const open = async () => {
      const instance = await openProvider(context);
      opened.push(instance);
      await instance.check(task().signal);
      return instance;
    };
    const create = async (instance: Provider) => ({
      infrastructure: await instance.ensureInfrastructure(task()),
      machine: await instance.ensureMachine(request, task()),
    });
    const observe = async () => (await open()).observe(task().signal);
    return { id: context.clusterId, open, create, observe };
  }

  describe(`provider ${name}`, () => {
    afterEach(async () => {
      for (const instance of opened.splice(0)) {
        await instance.removeInfrastructure(task());
        await instance.close();
      }
    });

    test('a repeated create adopts what the first made, and the machine takes commands as root', async () => {
      const alpha = await cluster('alpha');
      expect(await alpha.observe()).toEqual({ machines: [], namesakes: [] });
      const first = await alpha.create(await alpha.open());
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
      const alpha = await cluster('alpha');
      const instance = await alpha.open();
      const { machine } = await alpha.create(instance);
      await instance.stopMachine?.(machine, task());
      expect((await alpha.observe()).machines).toEqual([{ ...machine, state: 'stopped' }]);
      expect((await alpha.create(await alpha.open())).machine).toEqual(machine);
    });

    test("removal can be repeated, finds what it was not told of, and spares a namesake's and others' machines", async () => {
      const [alpha, beta, namesake] = [await cluster('alpha'), await cluster('beta'), await cluster('alpha')];
      const ours = await alpha.create(await alpha.open());
      const theirs = await beta.create(await beta.open());
      expect(await namesake.observe()).toEqual({ machines: [], namesakes: [alpha.id] });
      await (await namesake.open()).removeInfrastructure(task());
      expect((await alpha.observe()).machines).toEqual([ours.machine]);

      const instance = await alpha.open();
      await instance.removeInfrastructure(task());
      await instance.removeMachine(ours.machine, task());
      await instance.removeInfrastructure(task());
      expect(await alpha.observe()).toEqual({ machines: [], namesakes: [] });
      expect((await beta.observe()).machines).toEqual([theirs.machine]);
    });
  });
}
