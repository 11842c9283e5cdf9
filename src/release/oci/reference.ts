import { SlipwayError } from '../../model/error.ts';
import { quoted } from '../../util/text.ts';

export interface Reference {
  readonly host: string;
  readonly name: string;
  readonly tag?: string | undefined;
  readonly digest?: string | undefined;
  /** The name that containerd looks up when the kubelet asks. A digest displaces the tag. */
  readonly canonical: string;
}

const HOST = /^(?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[0-9a-fA-F:]+\])(?::\d{1,5})?$/;
const COMPONENT = /^[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*$/;
const PARTS = /^([^@]+?)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?$/;

export const isRepositoryName = (name: string): boolean => name.split('/').every((part) => COMPONENT.test(part));

/** Completes a reference the way that container runtimes do: `nginx` is docker.io/library/nginx:latest. */
export function parseReference(text: string): Reference | undefined {
  const [, path = '', written, digest] = (text.length <= 600 && PARTS.exec(text)) || [];
  const parts = path.split('/');
  const named = parts.length > 1 && /[.:A-Z]|^localhost$/.test(parts[0] ?? '') ? parts.shift() : undefined;
  const host = named === undefined || named === 'index.docker.io' ? 'docker.io' : named;
  if (!HOST.test(host) || !URL.canParse(`https://${host}`) || !isRepositoryName(parts.join('/'))) return undefined;
  const name = [...(host === 'docker.io' && parts.length === 1 ? ['library'] : []), ...parts].join('/');
  const tag = written ?? (digest ? undefined : 'latest');
  return { host, name, tag, digest, canonical: `${host}/${name}${digest ? `@${digest}` : `:${tag}`}` };
}

export function requireReference(text: string): Reference {
  const reference = parseReference(text);
  if (reference) return reference;
  throw new SlipwayError(`${quoted(text)} is not an image reference.`, {
    code: 'IMAGE_REFERENCE_INVALID',
    fix: 'Write it as [HOST/]NAME[:TAG][@sha256:DIGEST], with the name in lower case.',
    badInput: true,
  });
}
