import { execFileSync } from 'node:child_process';
import { BIN, CACHE } from './cli.ts';

const release = (version: string) => () => {
  execFileSync(process.execPath, [BIN, 'release', 'build', version, '--release-source=packages'], { stdio: 'inherit' });
};
const newest = release('1.34.3');
const previous = release('1.33.4');
const beforePrevious = release('1.32.3');
const oldest = release('1.29.4');
const mirrors = async () => (await import('./mirrors.ts')).prepareMirrors(CACHE);

const docker = async () => (await import('./docker.ts')).prepareDocker();
const hosts = async () => (await import('./hosts.ts')).prepareHostImage();
const backed = async () => (await import('./backed/image.ts')).prepareGuestImage();
const vcenter = async () => (await import('./vsphere/build.ts')).prepareSimulator();
const openstack = async () => (await import('./openstack-real/install.ts')).prepareOpenStack();
const flux = async () => (await import('./git.ts')).prepareFlux();
const s3 = async () => (await import('./s3.ts')).prepareS3();
const age = async () => (await import('./age.ts')).cachedAge();
const vm = async () => {
  execFileSync('sh', ['scripts/install.sh', 'vm'], { stdio: 'inherit' });
  await (await import('./vm.ts')).prepareVm();
};

const sushy = () => execFileSync('sh', ['scripts/install.sh', 'sushy'], { stdio: 'inherit' });
const browser = () => execFileSync('sh', ['scripts/install.sh', 'browser'], { stdio: 'inherit' });
const metal =
  (...parts: ('vm' | 'image')[]) =>
  async () =>
    (await import('./metal/qemu-needs.ts')).prepareMetal(parts);
const [installer, emulated, installable] = [metal(), metal('vm'), metal('vm', 'image')];

const installed = (which: 'own' | 'all') => async () => {
  const { INSTALLATIONS, OWN_NODE, preparePackage } = await import('./package.ts');
  preparePackage(which === 'own' ? [OWN_NODE] : INSTALLATIONS);
};

const EXTRA: Record<string, (() => unknown)[]> = {
  'bed/guest': [previous],
  'change/floating': [hosts, previous],
  'change/hosts': [hosts],
  'change/minors': [previous, beforePrevious],
  'change/replacement': [previous],
  'change/servers': [previous],
  'change/upgrade': [previous],
  'import/core': [hosts],
  'import/reports': [oldest],
  'local/versions': [previous, oldest],
  'local/docker': [docker],
  'local/upstream': [mirrors],
  'manager/gitops': [flux],
  'manager/move-managed': [s3],
  'manager/move-itself': [flux, previous],
  'metal/bmc': [sushy],
  'metal/core': [installable],
  'metal/installer': [emulated],
  'metal/join': [installable],
  'metal/uefi': [installable],
  'openstack/real': [openstack],
  'package/clusters': [installed('all')],
  'package/core': [installed('own')],
  'recover/adopt': [hosts, previous],
  'recover/adopt-servers': [hosts, previous],
  'recover/keys': [hosts],
  'recover/restore-hosts': [hosts],
  'recover/restore-older': [previous],
  'recover/race': [age],
  'recover/timer': [age],
  soak: [previous],
  'ssh/system': [vm],
  'vsphere/adopt': [previous],
};

/** What a test file needs from the package registries, which it cannot reach itself. All of it is cached. */
export const needsOf = (name: string): (() => unknown)[] => [
  newest,
  ...(name.startsWith('ssh/') ? [hosts] : []),
  ...(/^(recover\/|state\/stores)/.test(name) ? [s3] : []),
  ...(/^(bed|manager(?!\/(move|gitops))|vsphere|cloud-director|metal(?!\/(core|dhcp|installer|uefi))|openstack|azure)\//.test(
    name,
  )
    ? [backed]
    : []),
  ...(name.startsWith('vsphere/') ? [vcenter] : []),
  ...(/^web\/(core|console)/.test(name) ? [browser] : []),
  ...(EXTRA[name] ?? []),
  ...(name.startsWith('metal/') ? [installer] : []),
];
