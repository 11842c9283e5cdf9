import { randomBytes } from 'node:crypto';
import { keysOfConfig } from '../kubeadm/encryption.ts';
import { issueAdmin, signerOf } from '../kubeadm/pki.ts';
import { SlipwayError } from '../model/error.ts';
import type { KeyPair, Pki } from '../state/record.ts';
import type { Reading } from './reading.ts';

const missing = (file: string): SlipwayError =>
  new SlipwayError(`None of the machines that were read has /etc/kubernetes/pki/${file}.`, {
    code: 'ADOPT_KEY_MISSING',
    fix: 'Slipway signs certificates itself, so it cannot adopt a cluster with an external CA. Put the file on a control plane.',
  });

/** The authority that the first machine trusts, with its key from whichever machine has that. */
export function authorityIn(readings: readonly Reading[], name: 'ca' | 'etcd/ca' | 'front-proxy-ca'): KeyPair {
  const certificate = readings[0]?.files.get(`${name}.crt`);
  if (!certificate) throw missing(`${name}.crt`);
  const key = readings
    .filter(({ files }) => files.get(`${name}.crt`) === certificate)
    .map(({ files }) => files.get(`${name}.key`))
    .find(Boolean);
  if (!key) throw missing(`${name}.key`);
  signerOf({ certificate, key });
  return { certificate, key };
}

/** The cluster's keys. The first reading is a control plane's. */
export async function pkiIn(readings: readonly Reading[]): Promise<Pki> {
  const file = (name: string): string => {
    const text = readings[0]?.files.get(name);
    if (!text) throw missing(name);
    return text;
  };
  const ca = authorityIn(readings, 'ca');
  return {
    ca,
    etcdCa: authorityIn(readings, 'etcd/ca'),
    frontProxyCa: authorityIn(readings, 'front-proxy-ca'),
    serviceAccount: { publicKey: file('sa.pub'), key: file('sa.key') },
    admin: await issueAdmin(ca),
    // Unused where the cluster has no encryption configuration of Slipway's.
    ...(keysOfConfig(readings[0]?.files.get('encryption') ?? '') ?? {
      encryptionKey: randomBytes(32).toString('base64'),
    }),
  };
}
