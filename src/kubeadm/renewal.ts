import { quote, quoteAll } from '../host/quote.ts';
import { resealPath } from '../host/seal.ts';
import type { Pki } from '../state/record.ts';
import { authoritiesOf, CERTIFICATE_FUNCTIONS, type Found, isSelfMade } from './certificates.ts';
import { DAY_MS, reissue } from './pki.ts';

const YEAR_DAYS = 365;

export interface Renewal {
  /** Shell that puts the new certificates and keys in place. It restarts nothing. */
  readonly text: string;
  /** In PEM, by name. */
  readonly issued: ReadonlyMap<string, string>;
}

const base64 = (text: string): string => Buffer.from(text).toString('base64');
const piped = (content: string, command: string, path: string): string =>
  `printf %s ${quote(content)} | ${command} ${quote(path)}`;

/**
 * Signs successors for what a machine holds. Their names come from the old certificates, as with `kubeadm certs renew`,
 * so no configuration is needed. They last a year, or as long as the old ones did if that is longer.
 */
export async function prepareRenewal(renewable: readonly Found[], pki: Pki): Promise<Renewal> {
  const [lines, drafts, issued] = [[CERTIFICATE_FUNCTIONS], [] as string[], new Map<string, string>()];
  for (const found of renewable) {
    const {
      name,
      path,
      form,
      chain: [old, ...rest],
    } = found;
    const keyPath = path.replace(/\.crt$/, '.key');
    if (!old) continue;
    if (isSelfMade(found)) {
      // The kubelet makes them anew when it starts.
      lines.push(`rm -f ${quoteAll([path, keyPath])}`);
      continue;
    }
    const days = Math.max(Math.floor((Date.parse(old.validTo) - Date.parse(old.validFrom)) / DAY_MS), YEAR_DAYS);
    const pair = await reissue(authoritiesOf(pki)[found.authority], old.toString(), days * DAY_MS);
    const certificate = [pair.certificate, ...rest.map(String)].join('');
    issued.set(name, pair.certificate);
    if (form === 'rotated') lines.push(piped(certificate + pair.key, 'rotate', path));
    else if (form === 'kubeconfig') {
      lines.push(`draft_kubeconfig ${quoteAll([path, base64(certificate), base64(pair.key)])}`);
      drafts.push(path);
    } else {
      lines.push(piped(certificate, 'draft', path), piped(pair.key, 'draft', keyPath));
      drafts.push(path, keyPath);
    }
  }
  return { text: [...lines, `put_drafts ${quoteAll(drafts)}`, ...drafts.map(resealPath)].join('\n'), issued };
}
