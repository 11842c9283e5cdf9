import type { Host } from '../../host/host.ts';
import { parseReport, runScript } from '../../host/script.ts';
import { canonicalAddress, type Family, isAddress } from '../../util/cidr.ts';

interface Route {
  readonly device?: string;
  readonly gateway?: string;
  readonly source?: string;
}

/** Who a host is, and how it is connected. */
export interface Survey {
  /** Empty if it has nothing to be known by. */
  readonly identity: string;
  /** Its own end of the SSH connection. */
  readonly reachedAt?: string;
  readonly addresses: readonly {
    readonly device: string;
    readonly address: string;
    readonly cidr: string;
    readonly lasting: boolean;
  }[];
  readonly defaultRoutes: Readonly<Record<Family, Route | undefined>>;
}

// Clones share a machine-id but not a product UUID; containers share the product UUID of their computer.
const SCRIPT = `set +e
echo "id=$(cat /etc/machine-id 2>/dev/null)"
systemd-detect-virt --quiet --container 2>/dev/null || echo "id=$(cat /sys/class/dmi/id/product_uuid 2>/dev/null)"
echo "connection=\${SSH_CONNECTION:-}"
ip -o address show scope global | sed 's/^/address=/'
ip -o -4 route show default | sed 's/^/ipv4=/'
ip -o -6 route show default 2>/dev/null | sed 's/^/ipv6=/'
true`;

const addressIn = (text: string | undefined): string | undefined =>
  text && isAddress(text) ? canonicalAddress(text) : undefined;

function parseRoute(line: string | undefined): Route | undefined {
  if (line === undefined) return undefined;
  const after = (word: string): string | undefined => new RegExp(`\\s${word} (\\S+)`).exec(line)?.[1];
  return { device: after('dev'), gateway: addressIn(after('via')), source: addressIn(after('src')) };
}

export function parseSurvey(text: string): Survey {
  const all = parseReport(text);
  return {
    identity: all('id')
      .filter((id) => /^[0-9a-f-]{32,36}$/i.test(id))
      .join('/')
      .toLowerCase(),
    reachedAt: addressIn(
      all('connection')[0]
        ?.split(' ')[2]
        ?.replace(/^::ffff:(?=\d+\.)/, ''),
    ),
    addresses: all('address').flatMap((line) => {
      const [, device = '', written, prefix] = /^\d+: (\S+)\s+inet6? ([^\s/]+)(?:\/(\d+))?/.exec(line) ?? [];
      const address = addressIn(written);
      if (!address) return [];
      const cidr = `${address}/${prefix ?? (address.includes(':') ? 128 : 32)}`;
      return [{ device, address, cidr, lasting: !/ (temporary|deprecated|dadfailed) /.test(line) }];
    }),
    defaultRoutes: { ipv4: parseRoute(all('ipv4')[0]), ipv6: parseRoute(all('ipv6')[0]) },
  };
}

/** Changes nothing. */
export async function surveyHost(host: Host, signal: AbortSignal): Promise<Survey> {
  return parseSurvey(await runScript(host, { purpose: 'list its addresses', text: SCRIPT }, signal));
}
