import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { type Backing, type PowerOn, startBacking } from '../backed/index.ts';
import { startRelay } from '../relay.ts';
import { type Account, NEUTRON, SERVICES } from './operator.ts';

/** Where `files/hypervisor.py` calls. */
const HYPERVISOR_PORT = 8700;

/**
 * What the hypervisor and Neutron's agents would do: it runs the VMs, and leads floating IPs to them. Security groups
 * and load balancers are only kept by their services, and carry no traffic.
 */
export async function startDataPlane(operator: Account) {
  let backing = await startBacking('none');
  const vms = new Map<string, PowerOn>();
  async function act(action: string, vm: PowerOn): Promise<string | undefined> {
    if (action === '/console') return backing.guest(vm.id)?.console;
    if (action === '/off') return void (await backing.powerOff(vm.id));
    if (action === '/destroy') return void (await backing.destroy(vm.id));
    vms.set(vm.id, { ...vms.get(vm.id), ...vm });
    return void (await backing.powerOn(vms.get(vm.id)!));
  }
  const hypervisor = createServer(async (request, response) => {
    try {
      response.end(await act(request.url!, (await json(request)) as PowerOn));
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  });
  await once(hypervisor.listen(HYPERVISOR_PORT, '127.0.0.1'), 'listening');

  const neutron = await startRelay(Number(new URL(SERVICES.network).port));
  neutron.meddle = async ({ method, url = '' }, _, pass) => {
    const answer = await pass();
    if (method === 'GET' || answer.statusCode! >= 300) return answer;
    if (method === 'POST' && url.includes('/subnets')) {
      for (const { cidr, enable_dhcp } of await operator.list(`${NEUTRON}/subnets`, 'subnets'))
        if (enable_dhcp) await backing.addNetwork({ cidr });
    }
    if (url.includes('/floatingips')) {
      for (const ip of await operator.list(`${NEUTRON}/floatingips`, 'floatingips'))
        await backing.expose(ip.floating_ip_address, ip.fixed_ip_address ?? undefined);
    }
    return answer;
  };
  return {
    /** Neutron, by way of this. */
    network: neutron.endpoint,
    use: (next: Backing): void => void (backing = next),
    async stop(): Promise<void> {
      hypervisor.close().closeAllConnections();
      await neutron.stop();
    },
  };
}
