import ipaddr from 'ipaddr.js';
import { HOME, type HostFile } from '../host/files.ts';
import type { KubeClient } from '../kube/client.ts';
import { readAsset } from '../util/assets.ts';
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

/** Tells the timer about a machine. Nodes cannot write ConfigMaps, so none can claim another's address. */
export async function publishMachine(api: KubeClient, machine: KnownMachine, signal: AbortSignal): Promise<void> {
  const metadata = { name: MACHINES, namespace: 'kube-system' };
  const entry = { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { [machine.name]: allowedNames(machine) } };
  await api.apply(entry, signal, { fieldManager: `slipway/${machine.name}` });
}

export async function unpublishMachine(api: KubeClient, name: string, signal: AbortSignal): Promise<void> {
  const path = `/api/v1/namespaces/kube-system/configmaps/${MACHINES}`;
  if (await api.find(path, signal)) await api.patch(path, { data: { [name]: null } }, 'merge', signal);
}
