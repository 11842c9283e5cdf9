import { FakeAzure } from '../../bed/azure/index.ts';
import { remoteConformance } from '../../bed/conformance-remote.ts';

remoteConformance('azure', async (backing, front) => {
  const azure = await FakeAzure.start(backing, front);
  azure.manager.pageSize = 2;
  return {
    spec: { provider: { azure: azure.provider }, workers: [{ name: 'pool', count: 2, pool: true, zones: ['1', '2'] }] },
    env: azure.env,
    wrongLogin: { AZURE_CLIENT_SECRET: 'not-the-right-secret' },
    inventory: () => azure.inventory(),
    expireSessions: () => azure.entra.expire(),
    stop: () => azure.stop(),
  };
});
