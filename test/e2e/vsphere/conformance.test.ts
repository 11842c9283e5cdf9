import { remoteConformance } from '../../bed/conformance-remote.ts';
import { LOGIN, SimulatedVcenter, TEMPLATE } from '../../bed/vsphere/vcenter.ts';

remoteConformance('vsphere', async (backing, front) => {
  // Each page is a call that may fail, and then the list is begun anew. With 8 objects, the VMs take two or three pages.
  const vcenter = await SimulatedVcenter.start(backing, { pageSize: 8 });
  const server = await front(`https://${vcenter.server}`, vcenter.tls);
  return {
    spec: {
      provider: { vsphere: { ...vcenter.settings, server } },
      controlPlane: { machine: { image: TEMPLATE } },
      workers: [
        {
          name: 'general',
          count: 2,
          machine: { image: TEMPLATE, antiAffinity: 'preferred', dataDisks: [{ sizeGiB: 1 }] },
        },
      ],
    },
    env: LOGIN,
    wrongLogin: { VSPHERE_PASSWORD: 'not-the-password' },
    inventory: () => vcenter.inventory(),
    expireSessions: () => vcenter.expireSessions(),
    stop: () => vcenter.stop(),
  };
});
