import { parseAllDocuments, stringify } from 'yaml';
import { storageClass } from '../../guest/storage.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { Finding } from '../../model/finding.ts';
import { readAsset } from '../../util/assets.ts';
import type { CloudAddon } from '../provider.ts';
import { addonClusterId, fault, FIELD, loginOf, originOf, placeOf, settingsOf, vAppNameOf } from './settings.ts';
import type { Site } from './site.ts';

const DRIVER = 'named-disk.csi.cloud-director.vmware.com';

/** Both programs ask for this one, and for no other. */
const API_VERSION = '37.2';

/** Without its cloud controller no node would ever take a pod. */
export async function addonFindings({ api, context }: Site, signal: AbortSignal): Promise<Finding[]> {
  const { cloudController = true, csi } = settingsOf(context);
  if ((cloudController !== true && csi?.enabled === false) || (await api.versions(signal)).includes(API_VERSION))
    return [];
  return [
    fault(
      'VCD_VERSION_UNSUPPORTED',
      `VMware's cloud controller and storage driver need the API version ${API_VERSION}, which this Cloud Director does not offer.`,
      `Have the site updated to 10.4.3 or later, or set cloudController and csi.enabled to false in ${FIELD}.`,
      { kind: 'Addon', name: cloudController === true ? 'cloud-controller' : 'csi' },
    ),
  ];
}

const objectsIn = (file: string): KubeObject[] =>
  parseAllDocuments(readAsset(`cloud-director/${file}`)).map((document) => document.toJS() as KubeObject);

/** Both programs read `config.yaml`, and the login from files beside it. */
async function secret({ context }: Site, name: string, config: string): Promise<KubeObject[]> {
  const login = await loginOf(context);
  const files = {
    'config.yaml': config,
    ...('apiToken' in login
      ? { username: '', password: '', refreshToken: login.apiToken }
      : { username: login.username, password: login.password, refreshToken: '' }),
  };
  const data = Object.fromEntries(
    Object.entries(files).map(([key, text]) => [key, Buffer.from(text).toString('base64')]),
  );
  return [{ apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace: 'kube-system' }, data }];
}

export function addonsOf(site: Site): CloudAddon[] {
  const { context, directory } = site;
  const { csi, cloudConfig, loadBalancer } = settingsOf(context);
  const [clusterid, vAppName] = [addonClusterId(context), vAppNameOf(context)];
  const place = (): object => ({
    host: originOf(placeOf(context, 'server')),
    org: placeOf(context, 'org'),
    vdc: placeOf(context, 'vdc'),
  });
  const yaml = (config: object): string => stringify(config, { version: '1.1' });
  const controllerConfig = async (signal: AbortSignal): Promise<string> => {
    const network = (await directory.clusterNetwork(signal)).name;
    const addressing = loadBalancer?.oneArm ? { oneArm: { startIP: '192.168.8.2', endIP: '192.168.8.100' } } : {};
    const loadbalancer = {
      network,
      vipSubnet: loadBalancer?.subnet ?? '',
      ports: { http: 80, https: 443 },
      enableVirtualServiceSharedIP: true,
      ...addressing,
    };
    return yaml({ vcd: place(), loadbalancer, clusterid, vAppName });
  };
  const parameters = { storageProfile: csi?.diskType, filesystem: csi?.filesystem ?? 'ext4' };
  return [
    {
      name: 'cloud-controller',
      objects: objectsIn('cloud-controller.yaml'),
      configuration: async (signal) =>
        secret(
          site,
          'vcd-cloud-controller',
          await (cloudConfig ? context.secret(cloudConfig) : controllerConfig(signal)),
        ),
    },
    {
      name: 'csi',
      objects: [
        ...objectsIn('csi.yaml'),
        ...storageClass(csi, { provisioner: DRIVER, name: 'named-disk', parameters }),
      ],
      configuration: () => secret(site, 'vcd-csi', yaml({ vcd: { ...place(), vAppName }, clusterid })),
    },
  ];
}
