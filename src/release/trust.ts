import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { rootCertificates } from 'node:tls';
import { SlipwayError } from '../model/error.ts';
import type { Environment } from '../util/process.ts';

/** The user's authorities added to Node's own and NODE_EXTRA_CA_CERTS, which naming any would otherwise replace. */
export async function trustedCertificates(ca: string, env: Environment): Promise<string[]> {
  const certificates = ca.match(/-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g) ?? [];
  if (certificates.length === 0 || !certificates.every(parses)) {
    throw new SlipwayError("The release mirrors' CA is not a PEM certificate.", {
      code: 'RELEASE_CA_INVALID',
      fix: 'Give the certificate in PEM form, from -----BEGIN CERTIFICATE----- to -----END CERTIFICATE-----.',
      badInput: true,
    });
  }
  const extraFile = env['NODE_EXTRA_CA_CERTS'];
  const extra = extraFile ? await readFile(extraFile, 'utf8').catch(() => '') : '';
  return [...rootCertificates, extra, ...certificates].filter(Boolean);
}

function parses(pem: string): boolean {
  try {
    return Boolean(new X509Certificate(pem));
  } catch {
    return false;
  }
}
