import { createPrivateKey, generateKeyPair, KeyObject, randomBytes, webcrypto, X509Certificate } from 'node:crypto';
import { promisify } from 'node:util';
import * as x509 from '@peculiar/x509';
import type { KeyPair, Pki } from '../state/record.ts';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
export const DAY_MS = 86_400_000;
/** Certificates are valid from an hour ago, so that a machine whose clock is a little behind accepts them. */
const BACKDATE_MS = 3_600_000;

const newKeys = (): Promise<webcrypto.CryptoKeyPair> =>
  webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);

const pemOf = (key: webcrypto.CryptoKey): string =>
  KeyObject.from(key).export({ type: 'sec1', format: 'pem' }).toString();

const basics = (lifetimeMs: number): { serialNumber: string; notBefore: Date; notAfter: Date } => ({
  serialNumber: `01${randomBytes(15).toString('hex')}`,
  notBefore: new Date(Date.now() - BACKDATE_MS),
  notAfter: new Date(Date.now() + lifetimeMs),
});

export async function createAuthority(commonName: string): Promise<KeyPair> {
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...basics(3650 * DAY_MS),
    name: [{ CN: [commonName] }],
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.digitalSignature, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return { certificate: `${certificate.toString('pem')}\n`, key: pemOf(keys.privateKey) };
}

export interface Identity {
  readonly user: string;
  readonly groups: readonly string[];
  readonly lifetimeMs: number;
}

export async function issueClientCertificate(authority: KeyPair, identity: Identity): Promise<KeyPair> {
  const issuer = new x509.X509Certificate(authority.certificate);
  const der = createPrivateKey(authority.key).export({ type: 'pkcs8', format: 'der' });
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.create({
    ...basics(identity.lifetimeMs),
    subject: new x509.Name([...identity.groups.map((group) => ({ O: [group] })), { CN: [identity.user] }]),
    issuer: issuer.subjectName,
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', der, ALGORITHM, false, ['sign']),
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return { certificate: `${certificate.toString('pem')}\n`, key: pemOf(keys.privateKey) };
}

/** The user's credential. Its rights come from a binding, so unlike those of `system:masters` they can be revoked. */
export const issueAdmin = (ca: KeyPair): Promise<KeyPair> =>
  issueClientCertificate(ca, { user: 'slipway-admin', groups: ['kubeadm:cluster-admins'], lifetimeMs: 365 * DAY_MS });

export const expiryOf = ({ certificate }: KeyPair): number => Date.parse(new X509Certificate(certificate).validTo);

/** What all control planes must share. Making it here, before any of them exists, lets them start together. */
export async function createPki(): Promise<Pki> {
  const [ca, etcdCa, frontProxyCa, serviceAccount] = await Promise.all([
    createAuthority('kubernetes'),
    createAuthority('etcd-ca'),
    createAuthority('front-proxy-ca'),
    // RSA, because clouds that federate service account tokens accept nothing else.
    promisify(generateKeyPair)('rsa', {
      modulusLength: 2048,
      publicKeyEncoding: { type: 'spki', format: 'pem' },
      privateKeyEncoding: { type: 'pkcs1', format: 'pem' },
    }),
  ]);
  return {
    ca,
    etcdCa,
    frontProxyCa,
    serviceAccount: { publicKey: serviceAccount.publicKey, key: serviceAccount.privateKey },
    admin: await issueAdmin(ca),
    encryptionKey: randomBytes(32).toString('base64'),
  };
}
