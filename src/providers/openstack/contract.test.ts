import { openStackContract } from '../../../test/bed/openstack/contract.ts';
import { MACHINE, startOpenStack } from '../../../test/bed/openstack/index.ts';

openStackContract('the fake', async () => {
  const fake = await startOpenStack({ plain: true });
  return { settings: fake.settings(), env: fake.passwordEnv, machine: MACHINE, stop: fake.stop };
});
