import { quote } from '../quote.ts';
import { Failure } from './failure.ts';
import {
  fingerprintOf,
  formatPublicKey,
  isEntryFor,
  type KnownHost,
  parsePublicKey,
  type PublicKey,
} from './known-hosts.ts';
import { type Hop, knownName } from './route.ts';

export type HostKeyPolicy = 'accept-new' | 'strict' | 'insecure';

export interface Pins {
  recall(key: string): string | undefined;
  remember(key: string, value: string): Promise<void>;
}

/** What one host's key is checked against. */
export interface Trust {
  /** The types of the keys that are known. The host is asked for one of these. */
  readonly types: readonly string[];
  /** Only a fingerprint is known, so each type of key that the host has may be the right one. */
  readonly anyType: boolean;
  objectionTo(key: PublicKey): Failure | undefined;
  /** For a key that the host has proved to hold. */
  pin(key: PublicKey): Promise<void>;
}

interface Expectation {
  readonly source: string;
  readonly fingerprints: readonly string[];
  readonly types: readonly string[];
  readonly otherFix?: string;
}

const expecting = (source: string, keys: readonly PublicKey[]): Expectation => ({
  source,
  fingerprints: keys.map(fingerprintOf),
  types: keys.map(({ type }) => type),
});

function expectationOf(hop: Hop, entries: readonly KnownHost[], pinned: string | undefined): Expectation | undefined {
  if (hop.hostKey) {
    const key = parsePublicKey(hop.hostKey);
    const source = "the spec's hostKey";
    return key ? expecting(source, [key]) : { source, fingerprints: [hop.hostKey.replace(/=$/, '')], types: [] };
  }
  const listed = entries.filter(({ marker }) => marker === undefined);
  const [first] = listed;
  if (first) {
    const otherFix = `, or run \`ssh-keygen -R ${quote(hop.knownAs)} -f ${quote(first.file)}\` and log in once with ssh`;
    return {
      ...expecting(
        `${first.file}, line ${first.line},`,
        listed.map(({ key }) => key),
      ),
      otherFix,
    };
  }
  const key = parsePublicKey(pinned ?? '');
  return key && expecting('the key pinned with the cluster', [key]);
}

/** The spec's key comes first, then the known-hosts files, then the pin. */
export function trustFor(hop: Hop, policy: HostKeyPolicy, knownHosts: readonly KnownHost[], pins: Pins): Trust {
  const pinName = `hostKey/${knownName(hop.alias, hop.port)}`;
  // A key that the spec names is checked under every policy.
  const unchecked = policy === 'insecure' && !hop.hostKey;
  const entries = knownHosts.filter((entry) => isEntryFor(entry, hop.knownAs));
  const expected = unchecked ? undefined : expectationOf(hop, entries, pins.recall(pinName));
  return {
    types: expected?.types ?? [],
    anyType: expected?.types.length === 0,
    objectionTo(key) {
      if (unchecked) return undefined;
      const seen = fingerprintOf(key);
      const compare = 'Compare it with `ssh-keygen -lf` of the keys in /etc/ssh on its console.';
      const revoked = entries.find((entry) => entry.marker === '@revoked' && entry.key.blob.equals(key.blob));
      if (revoked) {
        return new Failure(
          'SSH_HOST_KEY_REVOKED',
          `shows the host key ${seen}, which ${revoked.file} revokes on line ${revoked.line}.`,
          'Give the host a new key.',
        );
      }
      if (expected && !expected.fingerprints.includes(seen)) {
        return new Failure(
          'SSH_HOST_KEY_CHANGED',
          `shows the host key ${seen}, but ${expected.source} is ${expected.fingerprints.join(' or ')}. It was reinstalled, or something else answers at its address.`,
          `${compare} If it is right, set hostKey: ${seen} for this host in the spec${expected.otherFix ?? ''}.`,
        );
      }
      if (expected || policy !== 'strict') return undefined;
      const certified = entries.some(({ marker }) => marker === '@cert-authority')
        ? ' Slipway cannot check host certificates (@cert-authority).'
        : '';
      return new Failure(
        'SSH_HOST_KEY_UNKNOWN',
        `shows the unknown host key ${seen}, and hostKeyPolicy is strict.${certified}`,
        `${compare} If it is right, set hostKey: ${seen} for this host in the spec, or add the key to the known hosts.`,
      );
    },
    async pin(key) {
      // The key of a machine that Slipway made is kept by its name, since its address may go to another.
      if (!unchecked && !hop.privateKey && pins.recall(pinName) !== formatPublicKey(key))
        await pins.remember(pinName, formatPublicKey(key));
    },
  };
}
