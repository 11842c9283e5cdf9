import { isUtf8 } from 'node:buffer';
import { isAddress, isOpaque, isPlaceholder, isSecretSetting, looksRandom, namesSecret, pemLines } from './shape.ts';

/** Certificates are public, and diagnosis compares them. */
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[\w\s+/=]*-----END CERTIFICATE-----/g;
const FIELD = /(?<![\w.-])([\w.-]{1,80})["']?[ \t]*[:=][ \t]*(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|([^\s"',;&{}[\]]+))/g;
const MAX_DEPTH = 3;

/** The text behind a base64 value, if that is what it is. */
export function decoded(value: string): string | undefined {
  if (!/^[A-Za-z\d+/]+={0,2}$/.test(value)) return undefined;
  const bytes = Buffer.from(value, 'base64');
  const text = isUtf8(bytes) ? bytes.toString() : undefined;
  return text !== undefined && !/(?![\t\r\n])\p{Cc}/u.test(text) ? text : undefined;
}

export const isCertificate = (text: string): boolean =>
  text.trim() !== '' && text.replace(CERTIFICATE, '').trim() === '';

function unescaped(text: string): string {
  try {
    return text.includes('\\') ? (JSON.parse(`"${text}"`) as string) : decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** The credentials in a text that is not secret as a whole: a kubeconfig, a settings file, a command line. */
export function* credentialsIn(text: string, isSecret = isCredential, depth = 0): Iterable<string> {
  for (const [, name = '', double, single, bare] of text.matchAll(FIELD)) {
    const value = double ?? single ?? bare ?? '';
    if (isSecret(name, value)) yield* partsOf(unescaped(value), depth + 1);
  }
  for (const [, password = ''] of text.matchAll(/:\/\/[^\s:/@]{0,256}:([^\s/]{1,512})@/g)) {
    if (!isPlaceholder(password)) yield* [password, unescaped(password)];
  }
}

/** A plain word under "key" or "secret" is more often a name, and must not vanish from every log. */
export const isCredential = (name: string, value: string): boolean =>
  namesSecret(name) && !isPlaceholder(value) && (/pass|token$/i.test(name) || looksRandom(value));

/** A secret, and each piece of it that might be printed alone. */
export function* partsOf(secret: string, depth = 0): Iterable<string> {
  const inner = depth < MAX_DEPTH ? decoded(secret.trim()) : undefined;
  if (isCertificate(inner ?? secret)) return;
  yield* [secret, secret.trim()];
  if (depth >= MAX_DEPTH) return;
  if (inner) yield* partsOf(inner, depth + 1);
  const text = secret.replace(CERTIFICATE, '');
  yield* credentialsIn(text, isSecretSetting, depth);
  const ofKeys = new Set(pemLines(text));
  for (const line of text.split(/\r?\n/).map((raw) => raw.trim())) {
    const [, name, value] = /^(?:- |export )?"?([\w.-]+)"?(?:: +| *= *)(?!=*$)(.*)$/.exec(line) ?? [];
    if (ofKeys.has(line) || line.startsWith('-----') || line.endsWith(':') || !/[\p{L}\d]/u.test(line)) continue;
    if (name === undefined || value === undefined) yield line;
    else if (isCertificate(decoded(value) ?? '') || isAddress(value)) continue;
    else if (isSecretSetting(name, value)) yield value;
    else if (value.length >= 12) yield line;
    yield* line.split(/[\s"',;:=@&?]+/).filter(looksRandom);
  }
}

export interface SecretLike {
  readonly type?: string;
  readonly data?: Readonly<Record<string, string>> | null;
}

/** What Kubernetes itself puts beside a token. Logs and errors are full of these. */
const PUBLIC_KEYS = new Map([
  ['bootstrap.kubernetes.io/token', ['token-id', 'auth-extra-groups', 'description', 'expiration']],
  ['kubernetes.io/service-account-token', ['namespace']],
]);

export function secretValues({ type = '', data }: SecretLike): string[] {
  return Object.entries(data ?? {})
    .filter(([key]) => !PUBLIC_KEYS.get(type)?.includes(key))
    .flatMap(([, value]) => [...partsOf(decoded(value) ?? value)]);
}

/** A URL, an image, a path, `key=value` or several words: only a part of it can be the secret. */
const COMPOSITE = /^(?:[a-z][\w+]{1,15}:\/\/|[a-z\d.-]+\.[a-z]+(?::\d+)?\/|\/[a-z\d._/-]+$|-{0,2}[a-z_.-]+=[^=])|\s/;

/** What must be hidden of an environment variable, or of another setting that may well be harmless. */
function settingValues(name: string, value: string): string[] {
  if (isPlaceholder(value)) return [];
  if (namesSecret(name) || isOpaque(value) || (!COMPOSITE.test(value) && looksRandom(value)))
    return [...partsOf(value)];
  const words = value.replace(CERTIFICATE, '').split(/sha256:[\da-f]{64}|[\s"',;:=@&?/]+/);
  return [...credentialsIn(value), ...words.filter((word) => word.length >= 12 && looksRandom(word))];
}

/** A ConfigMap's entry is a setting, which may reach a pod as a variable, or a whole file. */
export function configValues(data: Readonly<Record<string, string>> | null | undefined): string[] {
  return Object.entries(data ?? {}).flatMap(([key, value]) =>
    /\s/.test(value.trim()) ? [...credentialsIn(value)] : settingValues(key, value.trim()),
  );
}

const isText = (value: unknown): value is string => typeof value === 'string';

/** A random word that stands alone on a command line or clings to a short option, as in `-a WORD` and `-pWORD`. */
const bareSecrets = (words: readonly string[]): string[] =>
  words
    .flatMap((word) => word.split(/[\s"']+/))
    .map((word) => word.replace(/^-[a-z](?=\S{8})/, ''))
    .filter(
      (word) => word.length >= 8 && !/^[-$/]|[;|<>(){}[\]]/.test(word) && !COMPOSITE.test(word) && looksRandom(word),
    );

/** The secrets in the variables and command lines of all containers, wherever in `object` they are. */
export function containerValues(object: unknown): Set<string> {
  const found = new Set<string>();
  const seen = new Set<string>();
  const once = (key: string, values: () => Iterable<string>): void => {
    if (!seen.has(key)) for (const value of values()) found.add(value);
    seen.add(key);
  };
  const visit = (node: unknown): void => {
    if (typeof node !== 'object' || node === null) return;
    const { env, command, args } = node as Record<string, unknown>;
    for (const { name, value } of Array.isArray(env) ? env : []) {
      if (isText(name) && isText(value)) once(`${name}=${value}`, () => settingValues(name, value));
    }
    if (command ?? args) {
      const words = [command, args].flat().filter(isText);
      const line = words.join('\n').replace(/^(--[\w-]+)\n(?!-)/gm, '$1=');
      once(line, () => [...credentialsIn(line), ...bareSecrets(words)]);
    }
    for (const child of Object.values(node)) visit(child);
  };
  visit(object);
  return found;
}
