import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { isIP } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { TESTER } from './addresses.ts';

/** For a fake's HTTPS server: valid for loopback, `TESTER` and `names`, under a new authority `ca`. All are PEM. */
export function serverCertificate(...names: string[]): { cert: string; key: string; ca: string } {
  const cwd = mkdtempSync(join(tmpdir(), 'slipway-certificate-'));
  const request = (options: string): unknown =>
    execFileSync(
      'openssl',
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 ${options}`.split(' '),
      {
        cwd,
        stdio: 'pipe',
      },
    );
  const read = (file: string): string => readFileSync(join(cwd, file), 'utf8');
  try {
    const all = ['localhost', '127.0.0.1', TESTER, ...names].map((name) => `${isIP(name) ? 'IP' : 'DNS'}:${name}`);
    request('-keyout ca-key -out ca -subj /CN=test-authority');
    const extensions = `-addext basicConstraints=CA:FALSE -addext subjectAltName=${all.join(',')}`;
    request(`-keyout key -out cert -subj /CN=test -CA ca -CAkey ca-key ${extensions}`);
    return { cert: read('cert'), key: read('key'), ca: read('ca') };
  } finally {
    rmSync(cwd, { recursive: true });
  }
}
