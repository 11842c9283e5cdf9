// Certificates and requests, made synchronously, so that a call has its whole effect at one moment.
import * as x509 from '@peculiar/x509';
import { createPrivateKey, generateKeyPairSync, type KeyObject, randomBytes, sign } from 'node:crypto';
import { isIP } from 'node:net';
import type { KeyPair } from '../../src/state/record.ts';

const DAY_MS = 86_400_000;
/** Every leaf shares one key. */
const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
const PUBLIC = publicKey.export({ type: 'spki', format: 'der' });
const KEY = privateKey.export({ type: 'sec1', format: 'pem' }).toString();

function der(tag: number, ...parts: (Uint8Array | string)[]): Buffer {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = body;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 255];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}

const sequence = (...parts: Uint8Array[]) => der(0x30, ...parts);
const oid = (hex: string) => der(6, Buffer.from(hex, 'hex'));
const integer = (...bytes: number[]) => der(2, Buffer.from(bytes));
const time = (ms: number) => der(0x17, `${new Date(ms).toISOString().replace(/\D/g, '').slice(2, 14)}Z`);
const ECDSA_SHA256 = sequence(oid('2a8648ce3d040302'));

export interface Leaf {
  readonly user: string;
  readonly group?: string;
  /** Host names and IPv4 addresses. */
  readonly names?: readonly string[];
}

function subjectOf({ user, group }: Leaf): Buffer {
  const part = (type: string, text: string) => der(0x31, sequence(oid(type), der(0x0c, text)));
  return sequence(...(group ? [part('55040a', group)] : []), part('550403', user));
}

function extensionsOf({ names = [] }: Leaf): Buffer {
  const each = names.map((name) =>
    isIP(name) ? der(0x87, Buffer.from(name.split('.').map(Number))) : der(0x82, name),
  );
  const notAnAuthority = sequence(oid('551d13'), der(4, sequence()));
  return sequence(notAnAuthority, ...(each.length > 0 ? [sequence(oid('551d11'), der(4, sequence(...each)))] : []));
}

function signed(label: string, body: Buffer, key: KeyObject): string {
  const whole = sequence(body, ECDSA_SHA256, der(3, '\0', sign('sha256', body, key)));
  return `-----BEGIN ${label}-----\n${whole.toString('base64').replace(/.{1,64}/g, '$&\n')}-----END ${label}-----\n`;
}

const signers = new Map<string, { name: Uint8Array; key: KeyObject }>();

const issued = new Map<string, KeyPair>();

/** The authority must have an elliptic key, as those of Slipway have. A leaf gets one certificate a day. */
export function issue(authority: KeyPair, leaf: Leaf): KeyPair {
  const today = Date.now() - (Date.now() % DAY_MS);
  const key = JSON.stringify([today, leaf]) + authority.certificate;
  if (!issued.has(key)) issued.set(key, issueAt(today, authority, leaf));
  return issued.get(key)!;
}

function issueAt(ms: number, authority: KeyPair, leaf: Leaf): KeyPair {
  const signer = signers.get(authority.certificate) ?? {
    name: new Uint8Array(new x509.X509Certificate(authority.certificate).subjectName.toArrayBuffer()),
    key: createPrivateKey(authority.key),
  };
  signers.set(authority.certificate, signer);
  const body = sequence(
    der(0xa0, integer(2)),
    integer(1, ...randomBytes(8)),
    ECDSA_SHA256,
    signer.name,
    sequence(time(ms - 300_000), time(ms + 365 * DAY_MS)),
    subjectOf(leaf),
    PUBLIC,
    der(0xa3, extensionsOf(leaf)),
  );
  return { certificate: signed('CERTIFICATE', body, signer.key), key: KEY };
}

export function signingRequest(leaf: Leaf): string {
  const wanted = sequence(oid('2a864886f70d01090e'), der(0x31, extensionsOf(leaf)));
  return signed('CERTIFICATE REQUEST', sequence(integer(0), subjectOf(leaf), PUBLIC, der(0xa0, wanted)), privateKey);
}
