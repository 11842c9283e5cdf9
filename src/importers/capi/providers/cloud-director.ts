import { type Draft, some } from '../../draft.ts';
import type { Field } from '../../field.ts';
import { first } from '../fields.ts';
import { referenceTo, secretIn } from '../secrets.ts';
import { cloudControllerOf, type Context, type Machines, type Provider } from './provider.ts';

const UNITS: Readonly<Record<string, number>> = {
  '': 1,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
  Ti: 2 ** 40,
};

/** A Kubernetes quantity, rounded up. Zero keeps the template's size. */
function gibibytesOf(size: Field): Draft {
  const text = size.text();
  if (text === undefined) return undefined;
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?)([kMGT]|[KMGT]i)?$/.exec(text) ?? [];
  if (amount === undefined) size.refuse('is not a quantity', 'Write a size such as 20Gi.');
  return size.as(Math.ceil((Number(amount) * (UNITS[unit] ?? 1)) / 2 ** 30) || undefined);
}

function machinesOf(machine: Field): Machines {
  const [profile, gpu] = [machine.get('storageProfile'), machine.get('enableNvidiaGPU')];
  if (gpu.boolean()) gpu.lose('shape', "Slipway does not set up NVIDIA's runtime");
  const further = machine
    .get('extraOvdcNetworks')
    .items()
    .map((name) => ({ name }));
  return {
    image: machine.get('template'),
    machine: {
      image: machine.get('template'),
      catalog: machine.get('catalog'),
      size: first(machine, 'sizingPolicy', 'computePolicy'),
      placement: machine.get('placementPolicy'),
      diskType: profile.text() === '*' ? undefined : profile,
      diskGiB: gibibytesOf(machine.get('diskSize')),
      networks: some(further) && [{}, ...further],
    },
  };
}

function loginOf({ layout, objects, input }: Context): Record<string, Draft> {
  const user = layout.infrastructure.get('userContext');
  const credential = (key: string, variable: string): Draft => {
    const [inSecret, field] = [secretIn(objects, user.get('secretRef'), key), user.get(key)];
    const text = field.text();
    return referenceTo(inSecret.text === undefined ? { field, text } : inSecret, variable, input);
  };
  // The token is used where there are both.
  const apiToken = credential('refreshToken', 'VCD_API_TOKEN');
  if (!apiToken)
    return { username: credential('username', 'VCD_USER'), password: credential('password', 'VCD_PASSWORD') };
  for (const key of ['username', 'password']) secretIn(objects, user.settle().get('secretRef'), key);
  return { apiToken };
}

function proxyOf(proxy: Field): Draft {
  if (!proxy.filled) return undefined;
  const noProxy = proxy
    .get('noProxy')
    .text()
    ?.split(/[\s,]+/)
    .filter(Boolean);
  return proxy.as({ http: proxy.get('httpProxy'), https: proxy.get('httpsProxy'), noProxy });
}

export const cloudDirector: Provider = {
  hasCloud: true,
  read(context) {
    const spec = context.layout.infrastructure;
    const balancer = spec.get('loadBalancerConfigSpec');
    for (const key of spec.present ? ['site', 'org'] : [])
      if (!spec.get(key).filled) spec.get(key).refuse('is missing', 'Add it.');
    for (const key of ['rdeId', 'parentUid'])
      spec.get(key).lose('minor', 'Slipway keeps no entity in Cloud Director', 'Remove it.');
    spec.get('useAsManagementCluster').settle();
    spec.get('multiZoneSpec').lose('shape', 'a cluster lies in one virtual data center');
    return {
      provider: {
        cloudDirector: {
          server: spec.get('site'),
          ...loginOf(context),
          org: spec.get('org'),
          vdc: spec.get('ovdc'),
          network: spec.get('ovdcNetwork'),
          loadBalancer: { subnet: balancer.get('vipSubnet'), oneArm: balancer.get('useOneArm') },
          cloudController: cloudControllerOf(context.layout),
        },
      },
      endpointType: 'provider',
      proxy: proxyOf(spec.get('proxyConfigSpec')),
      machinesOf: ({ machine }) => machinesOf(machine),
    };
  },
};
