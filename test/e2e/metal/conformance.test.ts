import { TESTER } from '../../bed/backed/index.ts';
import { remoteConformance } from '../../bed/conformance-remote.ts';
import { serverCertificate } from '../../bed/metal/certificate.ts';
import { RACK_ENV, startRack } from '../../bed/metal/rack.ts';

remoteConformance(
  'metal',
  async (backing, front) => {
    const rack = await startRack(backing, [
      { bmc: 'generic', type: 'cp' },
      { bmc: 'dell', type: 'cp' },
      { bmc: 'hpe', type: 'worker' },
      { bmc: 'ami', type: 'worker' },
    ]);
    const machines = await Promise.all(
      rack.machines.map(async ({ entry }) => {
        const { port } = new URL(await front(`https://${entry.bmc.address}`, serverCertificate(entry.bmc.address)));
        return { ...entry, bmc: { ...entry.bmc, port: Number(port), protocol: 'redfish' } };
      }),
    );
    const group = (type: string) => ({ machine: { ...rack.image, selector: { type } } });
    return {
      spec: {
        provider: { metal: { machines, boot: { address: TESTER } } },
        controlPlane: group('cp'),
        workers: [{ name: 'general', count: 2, ...group('worker') }],
      },
      env: RACK_ENV,
      wrongLogin: { BMC_PASSWORD: 'not-the-password' },
      inventory: () =>
        rack.machines.flatMap(({ server, redfish }) => [
          ...(server.isOn() ? [`${server.name} is on`] : []),
          ...(redfish!.service.tag ? [`${server.name} has the tag ${redfish!.service.tag}`] : []),
        ]),
      expireSessions: () => rack.machines.forEach(({ redfish }) => redfish!.sessions.clear()),
      stop: () => rack.stop(),
    };
  },
  { dhcp: false },
);
