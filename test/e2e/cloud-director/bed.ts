import { expect, onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { BackedCluster, STAND_IN_FLAGS } from '../../bed/backed/cluster.ts';
import { type BackingKind, startBacking } from '../../bed/backed/index.ts';
import { startCloudDirector } from '../../bed/cloud-director/index.ts';
import { violationsIfCheckable } from '../../bed/cloud-director/schemas.ts';
import { inventoryOf, TKG_TEMPLATE, vmsOf } from '../../bed/cloud-director/site.ts';

export interface CseSpec {
  readonly kind?: 'TKGm' | 'native';
  readonly template?: string;
  readonly metadata?: object;
  readonly settings?: object;
  readonly topology?: object;
}

/** A fake Cloud Director and a cluster on it, which last for one test. With `closed`, only the gateway leads in. */
export async function startTenant(name: string, kind: BackingKind, { closed = false } = {}) {
  const backing = await startBacking(kind);
  const fake = await startCloudDirector(backing, { closed });
  const { site } = fake;
  const cluster = new BackedCluster(
    name,
    {},
    {
      backing,
      env: fake.env,
      // As VMware's controller does: by the provider id, in the vApp of the cluster's name.
      findVm({ providerId }) {
        const { vms = [] } = site.vApps.find((app) => app.name === cluster.name) ?? {};
        const vm = vms.find(({ id }) => providerId === `vmware-cloud-director://urn:vcloud:vm:${id}`);
        const addresses = vm?.nics.flatMap(({ address }) => address ?? backing.guest(vm.id)?.addresses[0] ?? []);
        return addresses && { addresses, externalAddresses: addresses };
      },
    },
  );
  // A CSE spec has no field for an authority.
  cluster.cli.env.NODE_EXTRA_CA_CERTS = cluster.put('ca.pem', fake.ca);
  onTestFinished(async () => {
    await cluster.dispose();
    await fake.stop();
    await backing.stop();
  });
  const before = inventoryOf(site);
  return {
    fake,
    site,
    cluster,
    vmNames: (): string[] =>
      vmsOf(site)
        .map((vm) => cluster.short(vm.name))
        .toSorted(),

    writeCse({ kind: runtime = 'TKGm', template = TKG_TEMPLATE, metadata, settings, topology }: CseSpec): void {
      const spec = {
        apiVersion: 'cse.vmware.com/v2.1',
        kind: runtime,
        metadata: {
          name: cluster.name,
          site: new URL(fake.url).host,
          orgName: 'acme',
          virtualDataCenterName: 'acme-vdc',
          ...metadata,
        },
        spec: {
          distribution: { templateName: template, templateRevision: 1 },
          settings: { ovdcNetwork: 'routed-1', sshKey: null, ...settings },
          topology: { controlPlane: { count: 1, sizingClass: 'medium' }, workers: { count: 0 }, ...topology },
        },
      };
      cluster.writeForeign(stringify(spec), STAND_IN_FLAGS);
    },

    expectAsBefore(): void {
      expect(inventoryOf(site)).toEqual(before);
      expect(backing.ids()).toEqual([]);
      expect(violationsIfCheckable(fake.documents)).toEqual([]);
    },
  };
}
