import { createPrivateKey, generateKeyPair, KeyObject, randomBytes, webcrypto, X509Certificate } from 'node:crypto';
import { promisify } from 'node:util';
import * as x509 from '@peculiar/x509';
import { SlipwayError } from '../model/error.ts';
import type { KeyPair, Pki } from '../state/record.ts';

type Algorithm = { name: string; hash: string; namedCurve?: string };

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
export const DAY_MS = 86_400_000;
/** Certificates are valid from an hour ago, so that a machine whose clock is a little behind accepts them. */
const BACKDATE_MS = 3_600_000;

const newKeys = (kind: Algorithm = ALGORITHM): Promise<webcrypto.CryptoKeyPair> =>
  webcrypto.subtle.generateKey(kind, true, ['sign', 'verify']) as Promise<webcrypto.CryptoKeyPair>;

const pemOf = (key: webcrypto.CryptoKey): string =>
  KeyObject.from(key)
    .export({ type: key.algorithm.name === 'ECDSA' ? 'sec1' : 'pkcs1', format: 'pem' })
    .toString();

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

const CURVES: Readonly<Record<string, { namedCurve: string; hash: string }>> = {
  prime256v1: { namedCurve: 'P-256', hash: 'SHA-256' },
  secp384r1: { namedCurve: 'P-384', hash: 'SHA-384' },
  secp521r1: { namedCurve: 'P-521', hash: 'SHA-512' },
};

function algorithmOf({ asymmetricKeyType, asymmetricKeyDetails }: KeyObject): Algorithm | undefined {
  if (asymmetricKeyType === 'rsa') return { name: 'RSASSA-PKCS1-v1_5', hash: 'SHA-256' };
  const curve = CURVES[asymmetricKeyDetails?.namedCurve ?? ''];
  return curve && { name: 'ECDSA', ...curve };
}

/** The certificates of a PEM text, which may hold a key as well. */
export const certificatesIn = (pem: string): string[] =>
  (pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).map((block) => `${block}\n`);

/** An authority's file may be a bundle. The certificate that signs is the one that belongs to the key. */
export function signerOf(authority: KeyPair): { certificate: string; key: KeyObject; algorithm: Algorithm } {
  const unusable = (why: string): SlipwayError =>
    new SlipwayError(`A certificate authority of the cluster cannot sign: ${why}.`, {
      code: 'AUTHORITY_UNUSABLE',
      fix: 'Slipway needs the certificate of each authority with its unencrypted key: RSA, or ECDSA on P-256, P-384 or P-521.',
    });
  let key: KeyObject;
  try {
    key = createPrivateKey(authority.key);
  } catch {
    throw unusable('its key is missing, encrypted or damaged');
  }
  const algorithm = algorithmOf(key);
  if (!algorithm)
    throw unusable(`its key is of the kind ${key.asymmetricKeyDetails?.namedCurve ?? key.asymmetricKeyType}`);
  const certificate = certificatesIn(authority.certificate).find((pem) =>
    new X509Certificate(pem).checkPrivateKey(key),
  );
  if (!certificate) throw unusable('its key does not belong to its certificate');
  return { certificate, key, algorithm };
}

async function sign(
  authority: KeyPair,
  leaf: { subject: x509.Name; keys: webcrypto.CryptoKeyPair; lifetimeMs: number; extensions: x509.Extension[] },
): Promise<KeyPair> {
  const { certificate: pem, key, algorithm } = signerOf(authority);
  const issuer = new x509.X509Certificate(pem);
  // Programs derive this identifier in different ways, and OpenSSL refuses a chain in which the two differ.
  const keyId = issuer.getExtension(x509.SubjectKeyIdentifierExtension)?.keyId;
  const der = key.export({ type: 'pkcs8', format: 'der' });
  const certificate = await x509.X509CertificateGenerator.create({
    ...basics(leaf.lifetimeMs),
    subject: leaf.subject,
    issuer: issuer.subjectName,
    publicKey: leaf.keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', der, algorithm, false, ['sign']),
    signingAlgorithm: algorithm,
    extensions: [
      new x509.BasicConstraintsExtension(false, undefined, true),
      ...leaf.extensions,
      ...(keyId ? [new x509.AuthorityKeyIdentifierExtension(keyId)] : []),
    ],
  });
  return { certificate: `${certificate.toString('pem')}\n`, key: pemOf(leaf.keys.privateKey) };
}

export interface Identity {
  readonly user: string;
  readonly groups: readonly string[];
  readonly lifetimeMs: number;
}

/** The object form keeps the library from reading quotes, backslashes and a leading # in a name as syntax. */
const attribute = (type: string, text: string): x509.JsonAttributeAndObjectValue => ({
  [type]: [{ utf8String: text }],
});

export async function issueClientCertificate(authority: KeyPair, identity: Identity): Promise<KeyPair> {
  return sign(authority, {
    subject: new x509.Name([...identity.groups.map((group) => attribute('O', group)), attribute('CN', identity.user)]),
    keys: await newKeys(),
    lifetimeMs: identity.lifetimeMs,
    extensions: [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.clientAuth]),
    ],
  });
}

/** Key usage, alternative names and extended key usage. */
const CARRIED_OVER = new Set(['2.5.29.15', '2.5.29.17', '2.5.29.37']);

/** A successor with the same subject, names and usages, and a new key of the same kind. */
export async function reissue(authority: KeyPair, certificate: string, lifetimeMs: number): Promise<KeyPair> {
  const old = new x509.X509Certificate(certificate);
  const { publicKey } = new X509Certificate(certificate);
  const modulusLength = publicKey.asymmetricKeyDetails?.modulusLength;
  const kind = {
    ...(algorithmOf(publicKey) ?? ALGORITHM),
    ...(modulusLength && { modulusLength: Math.max(modulusLength, 2048), publicExponent: new Uint8Array([1, 0, 1]) }),
  };
  return sign(authority, {
    subject: old.subjectName,
    keys: await newKeys(kind),
    lifetimeMs,
    extensions: old.extensions.filter(({ type }) => CARRIED_OVER.has(type)),
  });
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
