import type { ClusterSpec, HostEntry } from '../../spec/schema.ts';
import { nthAddress } from '../../util/cidr.ts';
import { isMapping, type Mapping } from '../../util/mapping.ts';
import { didYouMean } from '../../util/suggest.ts';
import { Refusal } from '../go/error.ts';
import { fromPlain, type Func, Struct, TextMap, typed, type Value } from '../go/values.ts';
import { CLOUDS, type Fields, manifestType, type Type } from './types.ts';

export interface Facts {
  readonly name: string;
  readonly version: string;
  /** The certificate of the cluster's CA. */
  readonly authority: string;
  readonly spec: ClusterSpec;
}

/** Go's names and the manifest's differ only in letter case. */
const keyIn = (mapping: object, name: string): string | undefined =>
  Object.keys(mapping).find((key) => key.toLowerCase() === name.toLowerCase());

export const lookUp = (value: unknown, ...names: string[]): unknown =>
  names.reduce((at, name) => (isMapping(at) ? (at[keyIn(at, name) ?? ''] ?? undefined) : undefined), value);

function overlay(base: unknown, over: unknown): unknown {
  if (!isMapping(base) || !isMapping(over)) return over === '' ? base : (over ?? base);
  const merged = Object.entries(over).map(([key, value]) => [
    keyIn(base, key) ?? key,
    overlay(lookUp(base, key), value),
  ]);
  return { ...base, ...Object.fromEntries(merged) };
}

const hostsOf = (hosts: readonly HostEntry[] = []): Mapping[] =>
  hosts.map(({ address, nodeAddresses = [], name, user, port, labels, taints }) => ({
    publicAddress: address,
    privateAddress: nodeAddresses[0] ?? address,
    ipv6Addresses: nodeAddresses.filter((each) => each.includes(':')),
    hostname: name,
    sshUsername: user,
    sshPort: port,
    labels,
    taints,
  }));

/** KubeOne's defaults, then the given parts of a manifest, then what is known of the cluster that is being built. */
export function completeConfig(given: Mapping, { name, version, spec }: Facts): Mapping {
  const { pods, services, dnsDomain, plugin, mtu = 1450 } = spec.network;
  const [provider = 'none'] = Object.keys(spec.provider).map((key) => key.replace('cloudD', 'vmwareCloudD'));
  const cloud = cloudOf(lookUp(given, 'cloudProvider')) || (CLOUDS.includes(provider) ? provider : 'none');
  const v4 = (ranges: string[]): string | undefined => ranges.find((range) => !range.includes(':'));
  const v6 = (ranges: string[]): string | undefined => ranges.find((range) => range.includes(':'));
  const defaults = {
    cloudProvider: { [cloud]: {} },
    containerRuntime: { containerd: {} },
    clusterNetwork: {
      nodePortRange: '30000-32767',
      nodeCIDRMaskSizeIPv4: 24,
      nodeCIDRMaskSizeIPv6: 64,
      cni: plugin === 'canal' ? { canal: { mtu } } : { [plugin === 'cilium' ? plugin : 'external']: {} },
    },
    features: { coreDNS: { replicas: 2 }, metricsServer: { enable: true } },
    loggingConfig: { containerLogMaxSize: '100Mi', containerLogMaxFiles: 5 },
  };
  const direct = ['127.0.0.1/8', 'localhost', dnsDomain, ...pods, ...services, ...(spec.proxy?.noProxy ?? [])];
  const actual = {
    name,
    versions: { kubernetes: version },
    apiEndpoint: {
      host: spec.endpoint?.host,
      port: spec.endpoint?.port ?? 6443,
      alternativeNames: spec.kubernetes.certSANs,
    },
    controlPlane: { hosts: hostsOf(spec.controlPlane.hosts) },
    staticWorkers: { hosts: spec.workers.flatMap(({ hosts }) => hostsOf(hosts)) },
    clusterNetwork: {
      podSubnet: v4(pods),
      podSubnetIPv6: v6(pods),
      serviceSubnet: v4(services),
      serviceSubnetIPv6: v6(services),
      serviceDomainName: dnsDomain,
      ipFamily: pods.map((range) => (range.includes(':') ? 'IPv6' : 'IPv4')).join('+'),
    },
    proxy: spec.proxy && { http: spec.proxy.http, https: spec.proxy.https, noProxy: direct.join(',') },
    caBundle: lookUp(given, 'certificateAuthority', 'bundle'),
    features: { nodeLocalDNS: { deploy: false } },
    machineController: { deploy: false },
    operatingSystemManager: { deploy: false },
  };
  return overlay(overlay(defaults, given), actual) as Mapping;
}

export const cloudOf = (provider: unknown): string => CLOUDS.find((name) => lookUp(provider, name)) ?? '';

type Methods = (own: (name: string) => string, all: unknown) => Record<string, Value | Func>;

const METHODS: Readonly<Record<string, Methods>> = {
  cloudProvider: (_, all) => ({
    CloudProviderName: cloudOf(all),
    MachineControllerCloudProvider: cloudOf(all).replace('vmwareCloudDirector', 'vmware-cloud-director'),
  }),
  clusterNetwork: (own) => ({
    HasIPv4: own('ipFamily').includes('IPv4'),
    HasIPv6: own('ipFamily').includes('IPv6'),
    NthServiceSubnetIP: typed('i', (n) => nthAddress(own('serviceSubnet') || own('serviceSubnetIPv6'), n)),
    IPFamily: familyOf(own('ipFamily')),
  }),
  versions: (own) => ({ KubernetesMajorMinorVersion: `v${own('kubernetes').split('.', 2).join('.')}` }),
  containerRuntime: () => ({ CRISocket: '/run/containerd/containerd.sock', ConfigPath: '/etc/containerd/config.toml' }),
  registryConfiguration: (own) => ({
    ImageRegistry: typed('s', (usual) => own('overwriteRegistry') || usual),
    InsecureRegistryAddress: own('insecureRegistry') === 'true' ? own('overwriteRegistry') : '',
  }),
};

function familyOf(text: string): Struct {
  const methods: Record<string, Value> = { IsDualstack: text.includes('+'), IsIPv6Primary: text.startsWith('IPv6') };
  return new Struct({ text, data: () => text, member: (name) => methods[name] });
}

/** In Go these are structs in their own right. Every other mapping is a pointer, and nil when it is left out. */
const NEVER_NIL = new Set(
  `apiEndpoint certificateAuthority cloudProvider clusterNetwork config containerRuntime controlPlane dns features
  kubelet kubeletConfig loggingConfig providerSpec proxy staticWorkers tlsCipherSuites versions`.split(/\s+/),
);

const isListType = (type: Type): type is readonly [Type] => Array.isArray(type);

function valueOf(key: string, type: Type, plain: unknown): Value {
  if (type === 'text')
    return key === 'kubeProxyReplacement' && typeof plain === 'boolean' ? plain : String(plain ?? '');
  if (type === 'integer') return /^-?\d+$/.test(String(plain)) ? BigInt(String(plain)) : 0n;
  if (type === 'boolean') return plain === true;
  if (type === 'any') return fromPlain(plain);
  if (isListType(type)) return (Array.isArray(plain) ? plain : []).map((item) => valueOf('', type[0], item));
  const inner = type['*'];
  if (!inner) return structFor(key, type, plain);
  const entries = Object.entries(isMapping(plain) ? plain : {});
  return new (inner === 'text' ? TextMap : Map)(
    entries.map(([name, item]) => [name, valueOf('', inner, item)] as const),
  );
}

function structFor(key: string, fields: Fields, plain: unknown): Struct {
  const isNil = !isMapping(plain) && !NEVER_NIL.has(key);
  const methods = METHODS[key]?.((name) => String(lookUp(plain, name) ?? ''), plain) ?? {};
  const member = (name: string): Value | Func => {
    if (Object.hasOwn(methods, name)) return methods[name];
    const field = /^[A-Z]/.test(name) ? keyIn(fields, name) : undefined;
    const type = field && fields[field];
    if (!type) {
      const known = Object.keys(fields).map((each) => each.charAt(0).toUpperCase() + each.slice(1));
      const fix = `${didYouMean(name, known)}Use the manifest's field names, each with a capital first letter.`;
      throw new Refusal(`${key || 'the configuration'} has no field ${name}`, fix);
    }
    if (isNil)
      throw new Refusal(`${key} is not set`, 'Set it in the manifest, or put the action inside {{ with ... }}.');
    return valueOf(field, type, lookUp(plain, field));
  };
  const text = isNil ? '<nil>' : key === 'containerRuntime' ? 'containerd' : undefined;
  return new Struct({ member, isNil, text, data: () => fromPlain(JSON.parse(JSON.stringify(plain ?? null))) });
}

/** A manifest as the Go value that templates know as `.Config`. */
export const configStruct = (config: Mapping): Struct => structFor('', manifestType(2), config);
