import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream/promises';
import { onTestFinished } from 'vitest';
import { call } from '../hosts/programs.ts';
import { assertSealed } from '../seal.ts';
import { type QemuOptions, QemuServer } from './qemu.ts';

// All that these functions make ends with the test that called them.

const SWITCH = 'switch0';
export const OPERATOR = '192.0.2.1';

const sh = (script: string): Promise<string> => call('sh', ['-ec', script]);

/** QEMU's BIOS ROM is an old iPXE, which waits 13 seconds for an IPv6 router unless it hears one. */
function advertiseRouter(): void {
  const options = `-d -C /dev/null --port=0 --leasefile-ro --dhcp-range=2001:db8::,ra-only --ra-param=${SWITCH},4,0`;
  const child = spawn('setpriv', ['--pdeathsig=KILL', 'dnsmasq', ...options.split(' ')], { stdio: 'ignore' });
  onTestFinished(async () => void (child.kill('SIGKILL') && (await once(child, 'close'))));
}

/** A bridge with this computer on it. One port stays up, so that it has a carrier while all servers are off. */
export async function startSwitch(): Promise<void> {
  assertSealed();
  await sh(`ip link add ${SWITCH} address 02:00:00:00:02:01 type bridge
    ip link add uplink type veth peer name site
    ip link set uplink master ${SWITCH} up
    ip link set site up
    ip address add ${OPERATOR}/24 dev ${SWITCH}
    ip address add 2001:db8::1/64 dev ${SWITCH} nodad
    ip link set ${SWITCH} up
    until ip link show ${SWITCH} | grep -q 'state UP'; do sleep 0.05; done`);
  onTestFinished(async () => void (await sh(`ip link delete uplink || true; ip link delete ${SWITCH}`)));
  advertiseRouter();
}

/** The site's own DHCP server, in a namespace of its own. It gives addresses from 192.0.2.100 up, and no boot files. */
export async function startSiteDhcp(): Promise<void> {
  const script = `ip link set lo up; echo >&2; read -r _
    ip address add 192.0.2.2/24 dev site; ip link set site up
    exec dnsmasq -d -C /dev/null --port=0 --no-ping --leasefile-ro --dhcp-range=192.0.2.100,192.0.2.120`;
  const child = spawn('setpriv', ['--pdeathsig=KILL', 'unshare', '--net', 'sh', '-ec', script]);
  onTestFinished(async () => void (child.kill('SIGKILL') && (await once(child, 'close'))));
  await once(child.stderr, 'data');
  await sh(`ip link set site netns ${child.pid}`);
  child.stdin.end('\n');
  await once(child.stderr, 'data');
  child.stderr.resume();
  await sh(`until ip link show ${SWITCH} | grep -q 'state UP'; do sleep 0.05; done`);
}

/** Prints its console if the test fails. */
export async function rackServer(options: Omit<QemuOptions, 'bridge'>, bridge = SWITCH): Promise<QemuServer> {
  const server = await QemuServer.rack({ ...options, bridge });
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') console.error(server.console.slice(-6000));
    await server.remove();
  });
  return server;
}

/** Serves bytes, or a file by its path, on loopback, where no machine can fetch it. Returns the URL. */
export async function serveImage(name: string, image: Buffer | string): Promise<string> {
  const server = createServer((request, response) => {
    if (request.url !== `/${name}`) response.writeHead(404).end();
    else pipeline(typeof image === 'string' ? createReadStream(image) : [image], response).catch(() => undefined);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/${name}`;
}
