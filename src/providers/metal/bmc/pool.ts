import { credential } from '../../../guest/credentials.ts';
import { type Tls, tlsOf } from '../../../guest/http.ts';
import { codeOf, findingOf, SlipwayError } from '../../../model/error.ts';
import { isError } from '../../../model/finding.ts';
import { within } from '../../../util/deadline.ts';
import { Once } from '../../../util/once.ts';
import type { ProviderContext } from '../../provider.ts';
import type { Inventory, Login, Server } from '../inventory.ts';
import type { Bmc } from './bmc.ts';
import { bmcError } from './errors.ts';
import { IpmiBmc } from './ipmi.ts';
import { RedfishBmc } from './redfish.ts';

type Entry = NonNullable<Server['bmc']>;
type Context = Pick<ProviderContext, 'cluster' | 'env' | 'secret' | 'attachment'>;

/** Where a firewall drops HTTPS, this much passes before IPMI is tried. */
const REDFISH_PATIENCE_MS = 12_000;

/** Opens each server's BMC once, by the protocol that it speaks. */
export class BmcPool {
  readonly #context: Context;
  readonly #inventory: () => Promise<Inventory>;
  readonly #known = new Once<Bmc>();
  readonly #opened: Bmc[] = [];

  constructor(context: Context, inventory: () => Promise<Inventory>) {
    this.#context = context;
    this.#inventory = inventory;
  }

  async of(server: Server, signal: AbortSignal): Promise<Bmc | undefined> {
    const { bmc } = server;
    return bmc && this.#known.get(JSON.stringify(bmc), () => this.#open(server, bmc, signal));
  }

  async close(): Promise<void> {
    await Promise.all(this.#opened.splice(0).map((bmc) => bmc.close()));
  }

  async #open(server: Server, own: Entry, signal: AbortSignal): Promise<Bmc> {
    const { env, cluster } = this.#context;
    const entry = { ...cluster.spec.provider.metal?.bmc, ...own };
    const { address, port, protocol, system, cipherSuite, legacyBoot } = entry;
    const settings = { machine: server.name, address, port, env, ...(await this.#login(server, entry)) };
    const ipmi = new IpmiBmc({ ...settings, cipherSuite, legacyBoot });
    if (protocol === 'ipmi') return ipmi;
    const redfish = new RedfishBmc({
      ...settings,
      system,
      tls: await this.#tls(own.ca ? { ...entry, caFile: undefined } : entry),
    });
    this.#opened.push(redfish);
    if (protocol === 'redfish' || system !== undefined) return redfish;

    // Only silence leads on to IPMI. A certificate that is not trusted must not.
    const patience = within(signal, REDFISH_PATIENCE_MS);
    const silence = await redfish.greet(patience).catch((error: unknown) => {
      signal.throwIfAborted();
      if (!patience.aborted && codeOf(error) !== 'BMC_UNREACHABLE') throw error;
      return findingOf(error).evidence ?? [{ source: 'Redfish', text: 'no answer' }];
    });
    if (!silence) return redfish;
    await ipmi.power(signal).catch((error: unknown) => {
      if (!['BMC_UNREACHABLE', 'PROGRAM_MISSING'].includes(codeOf(error) ?? '')) throw error;
      const { evidence, message } = findingOf(error);
      throw bmcError(settings, 'answers neither Redfish nor IPMI.', {
        code: 'BMC_UNREACHABLE',
        evidence: [...silence, ...(evidence ?? [{ source: 'IPMI', text: message }])],
        fix: 'Check the address, and that this computer has a route to it. IPMI needs ipmitool.',
        transient: true,
      });
    });
    return ipmi;
  }

  async #login(server: Server, { username, password }: Entry): Promise<Login> {
    const inventory = await this.#inventory();
    const listed = inventory.loginOf(server);
    if (listed) return listed;
    const broken = inventory.findings.find(isError);
    // The variables may well hold another machine's login, and each failure counts towards a lockout.
    if (broken && !password)
      throw new SlipwayError(`The BMC logins are in the hardware CSV. ${broken.message}`, broken);
    return {
      username: await credential(this.#context, username, 'BMC_USERNAME'),
      password: await credential(this.#context, password, 'BMC_PASSWORD'),
      loginSource: password ? 'what bmc.username and bmc.password refer to' : '$BMC_USERNAME and $BMC_PASSWORD',
    };
  }

  /** The variables are for other tools' files, which have no place for this. */
  async #tls(entry: Entry): Promise<Tls> {
    const { env, secret } = this.#context;
    const tls = tlsOf(this.#context, entry);
    if (tls.ca || tls.thumbprint || tls.insecureSkipVerify !== undefined) return tls;
    const file = env['BMC_CA_FILE'];
    return { ca: file && (await secret({ file })), insecureSkipVerify: /^(true|1)$/i.test(env['BMC_INSECURE'] ?? '') };
  }
}
