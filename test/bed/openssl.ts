import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { KeyPair } from '../../src/state/record.ts';

// Certificates that another program than Slipway has made. A kind is `rsa:BITS` or the name of a curve.

function request(kind: string, options: readonly string[], authority?: KeyPair): KeyPair {
  const cwd = mkdtempSync(join(tmpdir(), 'slipway-openssl-'));
  try {
    writeFileSync(join(cwd, 'ca'), authority ? authority.certificate + authority.key : '');
    const key = kind.startsWith('rsa') ? [kind] : ['ec', '-pkeyopt', `ec_paramgen_curve:${kind}`];
    const command = ['req', '-x509', '-nodes', '-keyout', 'key', '-out', 'crt', '-newkey', ...key, ...options];
    execFileSync('openssl', command, { cwd, stdio: 'pipe' });
    return { certificate: readFileSync(join(cwd, 'crt'), 'utf8'), key: readFileSync(join(cwd, 'key'), 'utf8') };
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

/** Its key identifier is not the one that Slipway would derive, as is so with those of recent kubeadm. */
export const foreignAuthority = (kind: string): KeyPair =>
  request(kind, [
    '-days',
    '3650',
    '-subj',
    '/CN=kubernetes',
    '-addext',
    'subjectKeyIdentifier=0102030405',
    '-addext',
    'authorityKeyIdentifier=none',
  ]);

const LEAF = [
  'basicConstraints=CA:FALSE',
  'subjectAltName=DNS:kubernetes,IP:10.96.0.1,IP:fd00::1',
  'extendedKeyUsage=serverAuth,clientAuth',
];

export const foreignLeaf = (authority: KeyPair, kind: string): KeyPair =>
  request(
    kind,
    [
      '-days',
      '1',
      '-subj',
      '/O=masters/CN=server',
      '-CA',
      'ca',
      '-CAkey',
      'ca',
      ...LEAF.flatMap((each) => ['-addext', each]),
    ],
    authority,
  );
