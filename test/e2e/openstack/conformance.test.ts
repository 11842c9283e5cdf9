import { remoteConformance, type StartRemote } from '../../bed/conformance-remote.ts';
import { MACHINE, startOpenStack } from '../../bed/openstack/index.ts';

const cloud =
  (settings: (index: number) => object, without: string[] = []): StartRemote =>
  async (backing, front) => {
    const fake = await startOpenStack({ backing, without });
    fake.state.url = await front(fake.state.url, fake.tls);
    return {
      spec: (index: number) => ({
        provider: { openstack: { ...fake.settings(), ...settings(index) } },
        controlPlane: { machine: { ...MACHINE, diskGiB: 20 } },
        workers: [{ name: 'general', count: 2, machine: MACHINE }],
      }),
      env: fake.env,
      wrongLogin: { OS_APPLICATION_CREDENTIAL_SECRET: 'not-the-secret' },
      inventory: fake.inventory,
      expireSessions: fake.expireSessions,
      stop: fake.stop,
    };
  };

remoteConformance(
  'openstack, with its own network and Octavia',
  cloud((index) => ({ subnetRange: `10.6.${index}.0/24` })),
);
remoteConformance(
  'openstack, with a bastion on an existing network and no Octavia',
  cloud(() => ({ network: 'site', bastion: {} }), ['load-balancer']),
);
