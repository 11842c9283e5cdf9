import { execFileSync } from 'node:child_process';

const made = new Map<string, { cert: string; key: string }>();

/** A self-signed certificate for an address. */
export function serverCertificate(address: string): { cert: string; key: string } {
  const known = made.get(address);
  if (known) return known;
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', '-'];
  const names = ['-subj', `/CN=${address}`, '-addext', `subjectAltName=IP:${address}`];
  const both = execFileSync('openssl', ['req', '-x509', '-days', '2', ...key, ...names], { stdio: 'pipe' }).toString();
  const split = both.indexOf('-----BEGIN CERTIFICATE');
  const pair = { key: both.slice(0, split), cert: both.slice(split) };
  made.set(address, pair);
  return pair;
}
