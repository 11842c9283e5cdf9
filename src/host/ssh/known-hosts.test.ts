import { createHmac } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  fingerprintOf,
  formatPublicKey,
  isEntryFor,
  keyOfBlob,
  parseKnownHosts,
  type PublicKey,
} from './known-hosts.ts';
import { matchesPattern } from './patterns.ts';
import { type Hop, knownName } from './route.ts';
import { type HostKeyPolicy, trustFor } from './trust.ts';

const SEEDED = { seed: 3, numRuns: 300 };
const keyOf = (fill: number): PublicKey =>
  keyOfBlob(Buffer.concat([Buffer.from('\0\0\0\vssh-ed25519\0\0\0 '), Buffer.alloc(32, fill)]));
const [ONE, TWO] = [keyOf(1), keyOf(2)];
const line = (hosts: string, key = ONE): string => `${hosts} ${formatPublicKey(key)} a comment`;
const lists = (hosts: string, name: string): boolean =>
  parseKnownHosts(line(hosts), 'file').some((entry) => isEntryFor(entry, name));

test.for([
  ['node1,192.0.2.1', '192.0.2.1', 22, true],
  ['Node1', 'NODE1', 22, true],
  ['node1', 'node1', 2222, false],
  ['[node1]:2222', 'node1', 2222, true],
  ['[node1]:2222', 'node1', 22, false],
  ['*.example,!db.example', 'web.example', 22, true],
  ['*.example,!db.example', 'db.example', 22, false],
  ['node?', 'node', 22, false],
  ['192.0.2.1', '192.0.2.10', 22, false],
  ['#node1', '#node1', 22, false],
] as const)('the entry %s for %s port %d: %s', ([hosts, host, port, expected]) => {
  expect(lists(hosts, knownName(host, port))).toBe(expected);
});

test('a hashed entry matches its own name and no other', () => {
  const property = fc.property(
    fc.domain(),
    fc.domain(),
    fc.uint8Array({ minLength: 20, maxLength: 20 }),
    (name, other, salt) => {
      const hashed = `|1|${Buffer.from(salt).toString('base64')}|${createHmac('sha1', salt).update(name).digest('base64')}`;
      expect([lists(hashed, name), lists(hashed, other)]).toEqual([true, name === other]);
    },
  );
  fc.assert(property, SEEDED);
});

test('damaged lines never hide a good one', () => {
  const property = fc.property(fc.array(fc.string()), (junk) => {
    expect(parseKnownHosts([...junk, line('node1')].join('\n'), 'file').at(-1)).toMatchObject({
      hosts: 'node1',
      line: junk.length + 1,
    });
  });
  fc.assert(property, SEEDED);
});

test('wildcards agree with regular expressions', () => {
  const property = fc.property(
    fc.stringMatching(/^[ab*?]{0,6}$/),
    fc.stringMatching(/^[ab]{0,7}$/),
    (pattern, text) => {
      expect(matchesPattern(pattern, text)).toBe(
        new RegExp(`^${pattern.replaceAll('?', '.').replaceAll('*', '.*')}$`).test(text),
      );
    },
  );
  fc.assert(property, { ...SEEDED, numRuns: 2000 });
});

interface Known {
  readonly spec?: string;
  readonly file?: string;
  readonly pin?: PublicKey;
  readonly policy?: HostKeyPolicy;
}

test.for<[string, Known, string | undefined]>([
  ['an unknown key', {}, undefined],
  ['an unknown key under strict', { policy: 'strict' }, 'SSH_HOST_KEY_UNKNOWN'],
  [
    'a certificate authority under strict',
    { policy: 'strict', file: line('@cert-authority *') },
    'SSH_HOST_KEY_UNKNOWN',
  ],
  ['another pin', { pin: TWO }, 'SSH_HOST_KEY_CHANGED'],
  ['another pin under insecure', { pin: TWO, policy: 'insecure' }, undefined],
  ['known_hosts over the pin', { pin: TWO, file: line('node1') }, undefined],
  ['known_hosts against the pin', { pin: ONE, file: line('node1', TWO) }, 'SSH_HOST_KEY_CHANGED'],
  ['the spec over both', { spec: fingerprintOf(ONE), pin: TWO, file: line('node1', TWO) }, undefined],
  ['the spec under insecure', { spec: formatPublicKey(TWO), policy: 'insecure' }, 'SSH_HOST_KEY_CHANGED'],
  ['a revocation over the spec', { spec: formatPublicKey(ONE), file: line('@revoked *') }, 'SSH_HOST_KEY_REVOKED'],
])('%s', ([, { spec, file = '', pin, policy = 'accept-new' }, code]) => {
  const hop = { alias: 'node1', knownAs: 'node1', port: 22, hostKey: spec } as Hop;
  const pins = { recall: () => pin && formatPublicKey(pin), remember: async () => undefined };
  expect(trustFor(hop, policy, parseKnownHosts(file, 'file'), pins).objectionTo(ONE)?.problem.code).toBe(code);
});
