import { afterAll, beforeAll, expect, test } from 'vitest';
import { FILE_FUNCTIONS } from '../../../src/host/files.ts';
import { runScript } from '../../../src/host/script.ts';
import { systemLines } from '../../../src/node/system/index.ts';
import { parseCluster } from '../../../src/spec/load.ts';
import { Vm } from '../../bed/vm.ts';

// A real kernel, emulated: modules, swap and host-wide sysctls must never be changed from a container.

const SLOW = 3_600_000;
const { spec } = parseCluster({
  metadata: { name: 'vm' },
  spec: {
    provider: { ssh: {} },
    endpoint: { host: '192.0.2.10' },
    controlPlane: { hosts: ['192.0.2.11'] },
    network: { pods: ['10.244.0.0/16', 'fd00:244::/56'], services: ['10.96.0.0/12', 'fd00:96::/112'] },
  },
});

let vm: Vm;
const sh = async (text: string): Promise<string> =>
  (await runScript(vm, { purpose: 'run a test command', text }, new AbortController().signal)).trim();

const addresses = ['192.0.2.11', '2001:db8::11'];
const lines = systemLines({
  spec,
  role: 'control-plane',
  group: spec.controlPlane,
  addresses,
  facts: { container: false },
});
const apply = (): Promise<string> => sh(`${FILE_FUNCTIONS}\n${lines}`);
const undo = (): Promise<string> =>
  sh('sh /etc/slipway/undo.sh; xargs rm -f </etc/slipway/written; rm -r /etc/slipway');

const kernelState = async (): Promise<Record<string, string>> => {
  const text = await sh(`cd /proc/sys
    echo forward=$(cat net/ipv4/ip_forward net/ipv6/conf/all/forwarding)
    echo advertisements=$(cat net/ipv6/conf/eth0/accept_ra)
    echo inotify=$(cat fs/inotify/max_user_instances fs/inotify/max_user_watches)
    echo swap=$(awk 'NR > 1 { print $1 }' /proc/swaps | sort)
    echo fstab=$(cksum </etc/fstab)`);
  return Object.fromEntries(text.split('\n').map((line) => line.split('=')));
};

/** Joins a network namespace to the machine, as a peer on its network or as a pod on it. */
const attach = (name: string, subnet: string): string => `
  ip netns add ${name}; ip link add to-${name} type veth peer name eth0 netns ${name}
  ip address add ${subnet}.1/24 dev to-${name}; ip link set to-${name} up
  ip -n ${name} address add ${subnet}.2/24 dev eth0; ip -n ${name} link set eth0 up; ip -n ${name} route add default via ${subnet}.1`;
const NEIGHBOURS = `${attach('peer', '198.51.100')}${attach('pod', '10.244.0')}`;

/** Nothing listens, so a port that the firewall lets through is refused, and any other is not. */
const passes = (...probes: string[]): Promise<string> =>
  sh(
    probes
      .map((probe) => {
        const [from, target] = probe.split(' ');
        return `ip netns exec ${from} bash -c ': </dev/tcp/${target}' 2>&1 | grep -q refused && echo yes || echo no`;
      })
      .join('\n'),
  ).then((text) => text.replaceAll('\n', ' '));
const PROBES = [6443, 2380, 10250, 31000, 8080].map((port) => `peer 198.51.100.1/${port}`);
const POD_PROBES = ['pod 10.244.0.1/8080', 'peer 10.244.0.2/8080', 'pod 198.51.100.2/8080'];
const FEW_RETRIES = `for name in peer pod; do ip netns exec $name sh -c 'echo 1 >/proc/sys/net/ipv4/tcp_syn_retries'; done`;

beforeAll(async () => {
  vm = await Vm.start();
  await sh(`
    for name in listed unit; do dd if=/dev/zero of=/$name bs=1M count=8 status=none; mkswap -q /$name; done
    echo '/listed none swap sw 0 0' >>/etc/fstab
    umask 022
    printf '[Swap]\\nWhat=/unit\\n[Install]\\nWantedBy=multi-user.target\\n' >/etc/systemd/system/unit.swap
    systemctl -q enable --now unit.swap; swapon -a
    ip link set eth0 up; ip address add 192.0.2.11/24 dev eth0; ip address add 2001:db8::11/64 dev eth0 nodad`);
}, SLOW);

afterAll(() => vm?.stop());

test(
  'a host with swap and ufw becomes a node, stays one after a reboot, and is given back as it was',
  async () => {
    await sh('ufw --force enable; ufw allow 22/tcp');
    const rules = (): Promise<string> =>
      sh('cd /etc/ufw; grep -h ^-A user.rules user6.rules before.rules before6.rules');
    const before = { kernel: await kernelState(), rules: await rules() };
    expect(before.kernel).toMatchObject({ forward: '0 0', advertisements: '1', swap: '/listed /unit' });

    const expectNode = async (): Promise<void> => {
      expect(await kernelState()).toMatchObject({
        forward: '1 1',
        advertisements: '2',
        inotify: '8192 524288',
        swap: '',
      });
      expect(await sh('cut -d" " -f1 /proc/modules | grep -cxE "overlay|br_netfilter|vxlan|nf_conntrack"')).toBe('4');
      expect(await sh('cat /proc/sys/net/bridge/bridge-nf-call-iptables')).toBe('1');
      expect(await sh('iptables -S ufw-before-input')).toMatch(/-p (112|vrrp) .*ACCEPT/);
    };
    await apply();
    await expectNode();
    const files = 'cat /etc/slipway/undo.sh /etc/slipway/written /etc/fstab $(cat /etc/slipway/written)';
    const first = await sh(files);
    await apply();
    expect(await sh(files)).toBe(first);

    await vm.reboot();
    await expectNode();
    await sh(`${NEIGHBOURS}\n${FEW_RETRIES}`);
    expect(await passes(...PROBES, ...POD_PROBES)).toBe('yes yes yes yes no yes yes yes');

    await undo();
    expect({ kernel: await kernelState(), rules: await rules() }).toEqual(before);
    await sh('ufw disable');
  },
  SLOW,
);

test(
  "firewalld lets the cluster's traffic through, until that is undone",
  async () => {
    await sh(`[ -e /run/netns/peer ] || { ${NEIGHBOURS}\n${FEW_RETRIES}; }
      ip link set eth0 up; ip address replace 192.0.2.11/24 dev eth0
      systemctl start firewalld; firewall-cmd --state`);
    expect(await passes(...PROBES)).toBe('no no no no no');
    await apply();
    // A restart reads only what is on disk, as a reboot does.
    await sh('systemctl restart firewalld; firewall-cmd --state');
    expect(await passes(...PROBES, ...POD_PROBES)).toBe('yes yes yes yes no yes yes yes');
    expect(await sh('nft list table inet firewalld')).toMatch(/l4proto (112|vrrp) .*accept/);
    await undo();
    expect(await passes(...PROBES)).toBe('no no no no no');
    expect(await sh('firewall-cmd --state')).toBe('running');
  },
  SLOW,
);
