import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { stringify } from 'yaml';
import { BRIDGE } from '../backed/addresses.ts';
import { type Backing, NETWORK, TESTER } from '../backed/index.ts';
import { assertSealed } from '../seal.ts';
import { BMC_LOGIN } from './chassis.ts';
import { ContainerServer } from './container-server.ts';
import { startIpmi } from './ipmi.ts';
import { type RedfishFake, startRedfish } from './redfish.ts';
import type { Vendor } from './redfish-vendors.ts';

export const RACK_ENV = { BMC_USERNAME: BMC_LOGIN.username, BMC_PASSWORD: BMC_LOGIN.password };

/** A partition table's signature and nothing else: what a guest boots is the bed's image. */
const IMAGE = gzipSync(Buffer.alloc(4096).fill(Buffer.from('55aa', 'hex'), 510, 512));

export interface Slot {
  readonly bmc: Vendor | 'ipmi' | 'none';
  readonly type: string;
}

export interface Racked {
  readonly server: ContainerServer;
  readonly redfish: RedfishFake | undefined;
  /** For `provider.metal.machines`. */
  readonly entry: Record<string, any>;
  /** For a hardware CSV. */
  readonly row: string;
}

export interface Rack {
  readonly machines: readonly Racked[];
  readonly image: { readonly image: string; readonly imageChecksum: string };
  /** The certificates of all Redfish services. */
  readonly ca: string;
  readonly csv: string;
  stop(): Promise<void>;
}

const HEADER = 'hostname,bmc_ip,bmc_username,bmc_password,mac,ip_address,netmask,gateway,nameservers,labels,disk';

/** Servers rack1, rack2 ... Each BMC has a loopback address of its own, and its protocol's usual port. */
export async function startRack(backing: Backing, slots: readonly Slot[]): Promise<Rack> {
  assertSealed();
  // A bridge has no carrier until something is plugged into it.
  const plug = ['link add rack0 type veth peer name rack1', `link set rack0 master ${BRIDGE} up`, 'link set rack1 up'];
  execFileSync('ip', ['-batch', '-'], { input: `${plug.join('\n')}\n` });
  const stops: (() => Promise<unknown>)[] = [];
  const place = async ({ bmc, type }: Slot, index: number): Promise<Racked> => {
    const n = index + 1;
    const [name, mac, at] = [`rack${n}`, `52:54:00:10:00:${10 + n}`, `127.0.1.${n}`];
    const [address, gateway] = [NETWORK.gateway.replace(/1$/, String(100 + n)), NETWORK.gateway];
    const chassis = new ContainerServer(backing, name, mac);
    const redfish =
      bmc === 'ipmi' || bmc === 'none'
        ? undefined
        : await startRedfish({ chassis, address: at, port: 443, vendor: bmc, macs: [mac], uuid: chassis.uuid });
    const started = bmc === 'ipmi' ? await startIpmi({ chassis, address: at, port: 623 }) : redfish;
    stops.push(
      () => chassis.powerOff(),
      async () => started?.stop(),
    );
    const network = { address, prefixLength: 24, gateway, nameservers: [gateway] };
    const access = started && { bmc: { address: at, ...(redfish && { ca: redfish.ca }) } };
    const login = started ? [at, BMC_LOGIN.username, BMC_LOGIN.password] : ['', '', ''];
    return {
      server: chassis,
      redfish,
      entry: { name, mac, ...network, disk: '/dev/sda', labels: { type }, ...access },
      row: [name, ...login, mac, address, '255.255.255.0', gateway, gateway, `type=${type}`, '/dev/sda'].join(),
    };
  };
  const machines = await Promise.all(slots.map(place));
  const images = createServer(({ url }, response) =>
    url?.startsWith('/debian') ? response.end(IMAGE) : response.writeHead(404).end(),
  ).listen(0, TESTER);
  await once(images, 'listening');
  return {
    machines,
    image: {
      image: `http://${TESTER}:${(images.address() as AddressInfo).port}/debian-1-34.raw.gz`,
      imageChecksum: `sha256:${createHash('sha256').update(IMAGE).digest('hex')}`,
    },
    ca: machines.map(({ redfish }) => redfish?.ca ?? '').join(''),
    csv: `${[HEADER, ...machines.map(({ row }) => row)].join('\n')}\n`,
    async stop() {
      images.close().closeAllConnections();
      for (const stop of stops) await stop();
      execFileSync('ip', ['link', 'delete', 'rack0']);
    },
  };
}

/** An EKS Anywhere cluster on machines of type `cp` and `worker`. */
export const eksaFile = (name: string, imageUrl: string, workers: number, workerImageUrl = imageUrl): string =>
  [
    {
      kind: 'Cluster',
      metadata: { name },
      spec: {
        kubernetesVersion: '1.34',
        clusterNetwork: {
          cniConfig: { cilium: {} },
          pods: { cidrBlocks: ['192.168.0.0/16'] },
          services: { cidrBlocks: ['10.96.0.0/12'] },
        },
        controlPlaneConfiguration: {
          count: 1,
          endpoint: { host: NETWORK.gateway.replace(/1$/, '200') },
          machineGroupRef: { kind: 'TinkerbellMachineConfig', name: 'cp' },
        },
        workerNodeGroupConfigurations: [
          { name: 'md-0', count: workers, machineGroupRef: { kind: 'TinkerbellMachineConfig', name: 'worker' } },
        ],
        datacenterRef: { kind: 'TinkerbellDatacenterConfig', name },
      },
    },
    {
      kind: 'TinkerbellDatacenterConfig',
      metadata: { name },
      spec: { tinkerbellIP: NETWORK.gateway.replace(/1$/, '201') },
    },
    ...['cp', 'worker'].map((type) => ({
      kind: 'TinkerbellMachineConfig',
      metadata: { name: type },
      spec: { osFamily: 'ubuntu', hardwareSelector: { type }, osImageURL: type === 'cp' ? imageUrl : workerImageUrl },
    })),
  ]
    .map((object) => stringify({ apiVersion: 'anywhere.eks.amazonaws.com/v1alpha1', ...object }))
    .join('---\n');
