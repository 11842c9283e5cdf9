import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { type Bed, until } from '../bed.ts';
import type { Fault } from '../harness.ts';

const NODES = ['cp-1', 'general-1', 'general-2'];

export const editKubelet = (bed: Bed, machine: string, script: string) =>
  bed.edit(
    machine,
    '/etc/systemd/system/kubelet.service.d/20-slipway.conf',
    script,
    'systemctl daemon-reload; systemctl restart kubelet',
  );

/** A proxy that cannot reach anything. */
export const startProxy = (bed: Bed) =>
  bed.serve(
    createServer().on('connect', (_request, socket) =>
      socket.on('error', () => undefined).end('HTTP/1.1 503 Service Unavailable\r\n\r\n'),
    ),
  );

const useResolver = (bed: Bed, address: string) =>
  Promise.all(NODES.map((node) => bed.edit(node, '/etc/resolv.conf', `echo 'nameserver ${address}' >$file`)));

const recreateDns = (bed: Bed) =>
  bed.kubectl(['delete', 'pods', '-n', 'kube-system', '-l', 'k8s-app=kube-dns', '--grace-period=1']);

export const NETWORK_FAULTS: Fault[] = [
  { name: 'port-10250-blocked', inject: (bed) => bed.drop('general-1', 'input', 'iifname eth0 tcp dport 10250') },
  { name: 'overlay-port-blocked', inject: (bed) => bed.drop('general-1', 'input', 'udp dport 4789') },
  { name: 'mtu-mismatch', inject: (bed) => bed.drop('general-1', 'prerouting', 'iifname eth0 ip length > 1300') },
  {
    // The site's storage network lies within the pod range.
    name: 'cidr-overlap-pods',
    inject: (bed) =>
      Promise.all(
        NODES.map((node, index) => {
          const address = `10.244.200.${index + 10}/24 dev eth0`;
          return bed.change(node, `ip address add ${address}`, `ip address delete ${address}`);
        }),
      ),
  },
  // The site's name server lies within the Service range.
  { name: 'cidr-overlap-services', inject: (bed) => useResolver(bed, '10.100.0.2') },
  {
    name: 'resolver-dead',
    async inject(bed) {
      const silent = createSocket('udp4');
      await once(silent.bind(53, bed.gateway), 'listening');
      bed.later(() => silent.close());
      await useResolver(bed, bed.gateway);
    },
  },
  {
    name: 'resolver-loopback',
    async inject(bed) {
      bed.later(() => recreateDns(bed));
      await useResolver(bed, '127.0.0.1');
      await recreateDns(bed);
      await bed.shows(/Error|CrashLoop/, 'pods', '-n', 'kube-system', '-l', 'k8s-app=kube-dns');
    },
  },
  {
    name: 'vip-in-use',
    async inject(bed) {
      const address = `${bed.state.state.infrastructure.endpoint.host}/32 dev eth0`;
      bed.later(() => Promise.all(NODES.map((node) => bed.on(node, 'ip neighbour flush dev eth0'))));
      await bed.change('general-2', `ip address add ${address}`, `ip address delete ${address}`);
    },
  },
  {
    name: 'no-proxy-missing-kubelet',
    async inject(bed) {
      await editKubelet(bed, 'general-2', `echo Environment=HTTPS_PROXY=http://${await startProxy(bed)} >>$file`);
      await until('the kubelet to meet the proxy', () =>
        bed.on('general-2', 'journalctl -u kubelet -n 50 | grep "Service Unavailable"'),
      );
    },
  },
  {
    name: 'wrong-node-ip',
    async inject(bed) {
      const node = ['node', bed.machine('general-2'), '-o', 'wide'];
      await bed.change(
        'general-2',
        'ip link add eth1 type veth peer name far1; ip address add 172.31.250.1/24 dev eth1; ip link set eth1 up; ip link set far1 up',
        'ip link delete eth1',
      );
      bed.later(async () => {
        await bed.shows(new RegExp(bed.address('general-2')), ...node);
        await bed.kubectl(['delete', 'csr', '--all']);
      });
      await editKubelet(bed, 'general-2', `sed -i 's/node-ip=[0-9.]*/node-ip=172.31.250.1/' $file`);
      await bed.shows(/172\.31\.250\.1/, ...node);
    },
  },
];
