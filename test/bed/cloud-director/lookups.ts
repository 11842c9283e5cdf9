// The routes that only read: the organization, its data center, and queries.
import { vdcXml } from './documents.ts';
import { attributes, type Call, demand, filtered, found, jsonPage, paged, type Routes, XMLNS } from './protocol.ts';
import { addressesOf, type Json, type OrgNetwork, storageUsed, vmsOf } from './site.ts';
import { taskXml } from './tasks.ts';

const RIGHTS = ['vApp: Create / Reconfigure', 'vApp: Delete', 'vApp: Power Operations'];
const EXTRA_CONFIG = 'vApp: Preserve All ExtraConfig Elements During OVF Import and Export';

function recordsOf({
  site,
  origin,
  backing,
}: Call): Record<string, [element: string, fields: string, records: Json[]]> {
  const vdc = `${origin}/api/vdc/${site.vdc.id}`;
  const searchable = (metadata: Json): Json =>
    Object.fromEntries(Object.entries(metadata).map(([key, value]) => [`metadata:${key}`, `STRING:${value}`]));
  return {
    orgVdc: [
      'OrgVdc',
      'name',
      [{ name: site.vdc.name, href: vdc, orgName: site.org.name, numberOfVMs: vmsOf(site).length }],
    ],
    orgVdcStorageProfile: [
      'OrgVdcStorageProfile',
      'name vdc',
      site.profiles.map(({ id, name, limitMb, isDefault }) => ({
        name,
        vdc,
        href: `${origin}/api/vdcStorageProfile/${id}`,
        isEnabled: true,
        isDefaultStorageProfile: isDefault,
        storageLimitMB: limitMb,
        storageUsedMB: storageUsed(site, name),
      })),
    ],
    catalog: [
      'Catalog',
      'name',
      site.catalogs.map(({ id, name, isLocal }) => ({
        name,
        href: `${origin}/api/catalog/${id}`,
        orgName: isLocal ? site.org.name : 'provider',
      })),
    ],
    vAppTemplate: [
      'VAppTemplate',
      'name catalogName',
      site.templates.map(({ id, name, catalog, upload, hardware }) => ({
        name,
        catalogName: catalog,
        href: `${origin}/api/vAppTemplate/vappTemplate-${id}`,

        status: upload ? 'UNRESOLVED' : 'RESOLVED',
        numberOfCpus: hardware.cpus,
        memoryAllocationMB: hardware.memoryMb,
        storageKB: hardware.diskMb * 1024,
      })),
    ],
    vApp: [
      'VApp',
      'name vdc metadata',
      site.vApps.map(({ id, name, metadata }) => ({
        name,
        vdc,
        href: `${origin}/api/vApp/vapp-${id}`,
        ...searchable(metadata),
      })),
    ],
    vm: [
      'VM',
      'id',
      vmsOf(site).map(({ id, name }) => ({
        name,
        id: `urn:vcloud:vm:${id}`,
        vmToolsStatus: backing.guest(id)?.running ? 'toolsOk' : 'toolsNotRunning',
      })),
    ],
    disk: [
      'Disk',
      'name vdc',
      site.disks.map(({ id, name, description }) => ({
        name,
        vdc,
        description,
        href: `${origin}/api/disk/${id}`,
      })),
    ],
  };
}

const networkAt = ({ site }: Call, id: string): OrgNetwork => found(site.networks.find((each) => each.id === id));
const span = (range?: [string, string]): Json[] => (range ? [{ startAddress: range[0], endAddress: range[1] }] : []);

export const lookups: Routes = {
  'GET /api/task/(.+)': ({ origin, tasks }, id) => ({ xml: taskXml(origin, tasks.get(id)) }),
  'GET /api/vdc/([^/]+)': (call, id) => ({ xml: found(id === call.site.vdc.id && vdcXml(call)) || '' }),
  'GET /api/query'(call) {
    const kind = recordsOf(call)[call.url.searchParams.get('type') ?? ''];
    demand(kind && call.url.searchParams.get('format') === 'records', 'The query type or format is unknown.');
    const [name, fields, records] = kind;
    const matches = filtered(call, records, fields, (record) => record);
    const { values, ...page } = paged(call, matches);
    const shown = values.map((record) =>
      Object.fromEntries(Object.entries(record).filter(([key]) => !key.includes(':'))),
    );
    return {
      xml: `<QueryResultRecords ${XMLNS} ${attributes({ total: matches.length, ...page })}>
        ${shown.map((record) => `<${name}Record ${attributes(record)}/>`).join('\n')}
      </QueryResultRecords>`,
    };
  },
  'GET /api/admin/org/([^/]+)/settings/vAppLeaseSettings'({ site }, id) {
    found(site.isAdministrator && id === site.org.id);
    return {
      xml: `<VAppLeaseSettings ${XMLNS}><DeploymentLeaseSeconds>${site.lease.most}</DeploymentLeaseSeconds></VAppLeaseSettings>`,
    };
  },
  'GET /cloudapi/1.0.0/sessions/current': ({ site }) => ({
    json: {
      user: { name: site.user },
      org: { name: site.org.name, id: `urn:vcloud:org:${site.org.id}` },
      roleRefs: [{ name: 'Cluster Author', id: `urn:vcloud:role:${site.org.id}` }],
    },
  }),
  'GET /cloudapi/1.0.0/roles/urn:vcloud:role:([^/]+)/rights'(call, id) {
    const { isAdministrator, mayWriteExtraConfig, org } = call.site;
    found(isAdministrator && id === org.id);
    return jsonPage(
      call,
      [...RIGHTS, ...(mayWriteExtraConfig ? [EXTRA_CONFIG] : [])].map((name) => ({ name })),
    );
  },
  'GET /cloudapi/2.0.0/vdcs/urn:vcloud:vdc:([^/]+)/computePolicies'(call, id) {
    found(id === call.site.vdc.id);
    return jsonPage(
      call,
      call.site.policies.map((policy) => ({ ...policy, id: `urn:vcloud:vdcComputePolicy:${policy.id}` })),
    );
  },
  'GET /cloudapi/1.0.0/orgVdcNetworks/urn:vcloud:network:([^/]+)'(call, id) {
    const { name, gateway, prefixLength, pool, routed } = networkAt(call, id);
    const { site } = call;
    const range = pool ? [...addressesOf(pool)] : [];
    return {
      json: {
        id: `urn:vcloud:network:${id}`,
        name,
        networkType: routed ? 'NAT_ROUTED' : 'ISOLATED',
        orgVdcIsNsxTBacked: true,
        connection: routed
          ? { routerRef: { name: site.gateway.name, id: `urn:vcloud:gateway:${site.gateway.id}` } }
          : null,
        subnets: {
          values: [
            {
              gateway,
              prefixLength,
              dnsServer1: gateway,
              dnsServer2: '',
              dnsSuffix: null,
              ipRanges: { values: pool ? span(pool) : null },
            },
          ],
        },
        totalIpCount: range.length,
        usedIpCount: vmsOf(site)
          .flatMap(({ nics }) => nics)
          .filter(({ address }) => range.includes(address ?? '')).length,
      },
    };
  },
  'GET /cloudapi/1.0.0/orgVdcNetworks/urn:vcloud:network:([^/]+)/dhcp'(call, id) {
    const { dhcp } = networkAt(call, id);
    return {
      json: { enabled: dhcp !== undefined, dhcpPools: dhcp ? span(dhcp).map((ipRange) => ({ ipRange })) : null },
    };
  },
  'GET /cloudapi/1.0.0/orgVdcNetworks/urn:vcloud:network:([^/]+)/allocatedIpAddresses'(call, id) {
    const { name, gateway } = networkAt(call, id);
    const ofVms = call.site.vApps.flatMap((app) =>
      app.vms.flatMap((vm) =>
        vm.nics
          .filter(({ network, address }) => network === name && address)
          .map(({ address }) => ({ ipAddress: address, entityName: vm.name, vAppName: app.name })),
      ),
    );
    return jsonPage(call, [{ ipAddress: gateway, entityName: call.site.gateway.name }, ...ofVms]);
  },
};
