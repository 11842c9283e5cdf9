import ipaddr from 'ipaddr.js';
import { HOME, type HostFile } from '../host/files.ts';
import { type KubeClient, statusOf } from '../kube/client.ts';
import { readAsset } from '../util/assets.ts';
import { Batches } from '../util/batches.ts';
import { isAddress } from '../util/cidr.ts';
import type { KnownMachine } from './serving-requests.ts';

// Kubelets renew their serving certificates long after `apply` has ended, so a timer on the control planes approves that.

const SCRIPT = `${HOME}/approve-renewals.sh`;
const MACHINES = 'slipway-machines';
const UNIT = 'slipway-approve-renewals';
const DESCRIPTION = "[Unit]\nDescription=Approve the renewal of kubelets' serving certificates\n\n";

export const renewalFiles = (): HostFile[] => [
  { path: SCRIPT, content: readAsset('kubeadm/approve-renewals.sh'), mode: '0700' },
  {
    path: `/etc/systemd/system/${UNIT}.service`,
    content: `${DESCRIPTION}[Service]\nType=oneshot\nTimeoutStartSec=5min\nExecStart=/bin/sh ${SCRIPT}\n`,
    mode: '0644',
  },
  {
    path: `/etc/systemd/system/${UNIT}.timer`,
    content: `${DESCRIPTION}[Timer]\nOnActiveSec=10min\nOnUnitActiveSec=10min\n\n[Install]\nWantedBy=timers.target\n`,
    mode: '0644',
  },
];

export const START_RENEWAL_TIMER = `systemctl -q enable --no-reload --now ${UNIT}.timer`;

const DNS_NAME = 0x82;
const IP_ADDRESS = 0x87;
const der = (tag: number, bytes: Uint8Array | number[]): string =>
  Buffer.from([tag, bytes.length, ...bytes])
    .toString('hex')
    .toUpperCase();

/** The names that a machine's certificate may hold, each as its DER encoding in hexadecimal. */
export const allowedNames = ({ name, addresses, aliases = [] }: KnownMachine): string =>
  [
    ...[name, ...aliases.filter((alias) => !isAddress(alias))].map((each) => der(DNS_NAME, Buffer.from(each))),
    ...[...addresses, ...aliases.filter(isAddress)].map((address) =>
      der(IP_ADDRESS, ipaddr.parse(address).toByteArray()),
    ),
  ].join(' ');

const CONFIG_MAPS = '/api/v1/namespaces/kube-system/configmaps';
const LIST = `${CONFIG_MAPS}/${MACHINES}`;

/** Returns how many machines are listed now. */
async function addToList(api: KubeClient, machines: readonly KnownMachine[], signal: AbortSignal): Promise<number> {
  const data = Object.fromEntries(machines.map((machine) => [machine.name, allowedNames(machine)]));
  const patch = (): Promise<{ data: object }> => api.patch(LIST, { data }, 'merge', signal);
  const create = (): Promise<{ data: object }> =>
    api.create(CONFIG_MAPS, { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: MACHINES }, data }, signal);
  const list = await patch()
    .catch((error: unknown) => (statusOf(error) === 404 ? create() : Promise.reject(error)))
    .catch((error: unknown) => (statusOf(error) === 409 ? patch() : Promise.reject(error)));
  return Object.keys(list.data).length;
}

/** Each write stores and returns the whole list, so machines that join together share theirs. */
const additions = new WeakMap<KubeClient, Batches<KnownMachine, number>>();

/** Tells the timer about a machine. Nodes cannot write ConfigMaps, so none can claim another's address. */
export async function publishMachine(api: KubeClient, machine: KnownMachine, signal: AbortSignal): Promise<void> {
  const batches =
    additions.get(api) ??
    new Batches<KnownMachine, number>(
      (all, own) => addToList(api, all, own),
      (count) => count / 4,
    );
  additions.set(api, batches);
  await batches.join(machine, signal);
}

export async function unpublishMachine(api: KubeClient, name: string, signal: AbortSignal): Promise<void> {
  if (await api.find(LIST, signal)) await api.patch(LIST, { data: { [name]: null } }, 'merge', signal);
}
