import { createPrivateKey, X509Certificate } from 'node:crypto';
import fc from 'fast-check';
import * as x509 from '@peculiar/x509';
import { describe, expect, it } from 'vitest';
import { foreignAuthority, foreignLeaf } from '../../test/bed/openssl.ts';
import { createAuthority, DAY_MS, expiryOf, issueClientCertificate, reissue } from './pki.ts';

const jane = { user: 'jane', groups: ['dev', 'ops'], lifetimeMs: DAY_MS };

describe('issuing', () => {
  it.each(['rsa:2048', 'P-256', 'P-384', 'P-521'])('signs with an authority of the kind %s', async (kind) => {
    const authority = foreignAuthority(kind);
    const issued = new X509Certificate((await issueClientCertificate(authority, jane)).certificate);
    const ca = new X509Certificate(authority.certificate);
    expect([issued.checkIssued(ca), issued.verify(ca.publicKey)]).toEqual([true, true]);
    expect(issued.subject).toBe('O=dev\nO=ops\nCN=jane');
  });

  it('finds the signing certificate in a bundle, and refuses a key that belongs to none', async () => {
    const [one, other] = [await createAuthority('one'), await createAuthority('other')];
    const bundle = { certificate: other.certificate + one.certificate, key: one.key };
    expect(new X509Certificate((await issueClientCertificate(bundle, jane)).certificate).issuer).toBe('CN=one');
    await expect(issueClientCertificate({ ...other, key: one.key }, jane)).rejects.toThrow(/does not belong/);
    await expect(issueClientCertificate({ ...other, key: '' }, jane)).rejects.toThrow(/key is missing/);
  });

  it('keeps any name as it was given', async () => {
    const authority = await createAuthority('ca');
    const name = fc.string({ minLength: 1, unit: fc.constantFrom(...'a#"\\,+= é0') });
    const property = fc.asyncProperty(name, name, async (user, group) => {
      const { certificate } = await issueClientCertificate(authority, { ...jane, user, groups: [group] });
      const { subjectName } = new x509.X509Certificate(certificate);
      expect([subjectName.getField('CN'), subjectName.getField('O')]).toEqual([[user], [group]]);
    });
    await fc.assert(property, { seed: 6, numRuns: 30 });
  });

  it.each(['rsa:2048', 'P-384'])('reissues a certificate with a new %s key and all its names', async (kind) => {
    const authority = foreignAuthority('rsa:2048');
    const old = new X509Certificate(foreignLeaf(authority, kind).certificate);
    const pair = await reissue(authority, old.toString(), 365 * DAY_MS);
    const next = new X509Certificate(pair.certificate);
    const traits = (each: X509Certificate): unknown[] => [
      each.subject,
      each.subjectAltName,
      each.keyUsage,
      each.publicKey.asymmetricKeyDetails,
    ];
    expect(traits(next)).toEqual(traits(old));
    expect(next.subjectAltName).toContain('10.96.0.1');
    const key = createPrivateKey(pair.key);
    expect([next.checkPrivateKey(key), old.checkPrivateKey(key)]).toEqual([true, false]);
    expect(expiryOf(pair)).toBeGreaterThan(Date.now() + 364 * DAY_MS);
  });
});
