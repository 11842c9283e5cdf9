// Upgrades, settings, add-ons, and the upkeep of machines.
import { deepEqual, equal, match } from 'node:assert/strict';
import { machine } from '../../../src/operations/machine.ts';
import { start, stop } from '../../../src/operations/power.ts';
import { REBOOT_REQUIRED } from '../../sim/changes.ts';
import { all, find } from '../../sim/objects.ts';
import type { Scenario } from '../explore.ts';
import { heldMachines, NAME, storesOf } from '../invariants.ts';
import type { Site } from '../site.ts';
import {
  after,
  APART,
  applying,
  BROUGHT,
  brought,
  edited,
  EXTERNAL,
  machineIn,
  made,
  ONE,
  running,
  SINGLE,
  STACKED,
  WIDE,
} from '../sites.ts';
import { has, runs } from './common.ts';

const at = (version: string) => ({ kubernetes: { version } });
const REPLACED = { ...ONE, workers: [{ name: 'general', count: 1, rollout: { strategy: 'replace' } }] };
const holding = (site: Site, path: string) => heldMachines(site).filter(({ files }) => path in files).length;

/** By add-on, the names of its ConfigMaps. */
function withAddons(addons: Record<string, string[]>): object {
  const object = (name: string) => JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
  const list = Object.entries(addons).map(([name, names]) => ({ name, content: names.map(object).join('\n---\n') }));
  return made(1, { ...ONE, addons: list });
}

function configMapsIn(site: Site): string[] {
  const own = all(storesOf(site)[0]!, 'configmaps').filter(({ metadata }) => metadata.namespace === 'default');
  return own.map(({ metadata }) => metadata.name).sort();
}

export const CHANGES: Record<string, Scenario> = {
  upgrade: { start: WIDE, run: applying(made(2, at('1.34'))), verify: runs('1.34') },
  'upgrade, external etcd': {
    deep: true,
    start: APART,
    run: applying(made(0, { ...EXTERNAL, ...at('1.34') })),
    verify: runs('1.34'),
  },
  'upgrade by two minors': {
    deep: true,
    start: running(made(1, at('1.32'))),
    run: applying(made(1, at('1.34'))),
    verify: runs('1.34'),
  },
  'upgrade one control plane, and replace the worker': {
    start: after(SINGLE, applying(made(1, REPLACED))),
    interrupts: true,
    run: applying(made(1, { ...REPLACED, ...at('1.34') })),
    verify: (site) => (runs('1.34')(site), has('cp-1 general-2')(site)),
  },
  "change the control plane's settings": {
    start: STACKED,
    run: applying(made(1, { kubernetes: { version: '1.33', certSANs: ['api.example'] } })),
    verify: (site) => match(machineIn(site, 'cp-3').files['/etc/slipway/kubeadm.yaml']!, /api.example/),
  },
  "change a group's files and labels": {
    start: BROUGHT,
    run: applying(
      brought([0, 1, 2], [3], { labels: { tier: 'web' }, files: [{ path: '/etc/motd', content: 'Hello' }] }),
    ),
    verify(site) {
      equal(holding(site, '/etc/motd'), 1);
      equal(find(storesOf(site)[0]!, 'nodes', `${NAME}-general-1`).metadata.labels.tier, 'web');
    },
  },
  'install, change and prune add-ons': {
    start: after(SINGLE, applying(withAddons({ changed: ['dropped', 'kept'], pruned: ['pruned'] }))),
    run: applying(withAddons({ changed: ['added', 'kept'], installed: ['installed'] })),
    verify: (site) => deepEqual(configMapsIn(site), ['added', 'installed', 'kept']),
  },
  reboot: {
    start: edited(STACKED, (site) => heldMachines(site).forEach(({ files }) => (files[REBOOT_REQUIRED] = 'yes'))),
    run: (context) => machine(context, { name: NAME, action: 'reboot', machines: 'all' }),
    verify: (site) => equal(holding(site, REBOOT_REQUIRED), 0),
  },
  'patch hosts': {
    start: BROUGHT,
    run: (context) => machine(context, { name: NAME, action: 'patch', machines: 'all' }),
    verify: (site) => deepEqual([holding(site, '/var/lib/patched'), holding(site, REBOOT_REQUIRED)], [4, 0]),
  },
  stop: {
    start: STACKED,
    interrupts: true,
    run: (context) => stop(context, NAME),
    verify: (site) => equal(heldMachines(site).filter(({ state }) => state === 'stopped').length, 4),
  },
  start: {
    start: after(STACKED, (context) => stop(context, NAME)),
    interrupts: true,
    run: (context) => start(context, NAME),
    verify: runs('1.33'),
  },
};
