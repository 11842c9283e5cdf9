import { remoteConformance } from '../../bed/conformance-remote.ts';
import { startCloudDirector } from '../../bed/cloud-director/index.ts';
import { violationsIfCheckable } from '../../bed/cloud-director/schemas.ts';
import { inventoryOf, TKG_TEMPLATE } from '../../bed/cloud-director/site.ts';

remoteConformance('cloudDirector', async (backing, front) => {
  const fake = await startCloudDirector(backing, { closed: true });
  const server = await front(fake.url, fake.certificate);
  const machine = { image: TKG_TEMPLATE };
  return {
    spec: {
      provider: { cloudDirector: { ...fake.provider, server, expose: true } },
      controlPlane: { machine },
      workers: [{ name: 'general', count: 2, machine: { ...machine, cpus: 4, diskGiB: 30 } }],
    },
    env: fake.env,
    wrongLogin: { VCD_PASSWORD: 'not-the-password' },
    inventory: () => inventoryOf(fake.site),
    expireSessions: () => fake.sessions.clear(),
    async stop() {
      await fake.stop();
      const violations = violationsIfCheckable(fake.documents);
      if (violations.length > 0) throw new Error(violations.join('\n'));
    },
  };
});
