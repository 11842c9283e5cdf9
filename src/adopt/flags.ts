/** Flags whose values add up when they are given twice, as they do when joined by a comma. */
const LISTS =
  /^((en|dis)able-admission-plugins|feature-gates|runtime-config|tls-cipher-suites|api-audiences|controllers|node-labels)$/;
/** Flags that can take several values only by being repeated. */
const REPEATABLE = /^(service-account-(issuer|key-file)|tls-sni-cert-key|oidc-required-claim)$/;

export interface CommandLine {
  readonly flags: Readonly<Record<string, string>>;
  /** Flags with several values, which a mapping cannot hold. */
  readonly repeated: readonly string[];
}

/** A component's arguments, without its own name. None of the components takes an argument that is not a flag's. */
export function parseFlags(words: readonly string[]): CommandLine {
  const flags = new Map<string, string>();
  const repeated = new Set<string>();
  words.forEach((word, index) => {
    const [, written, inline] = /^--?([A-Za-z0-9][-\w.]*)(?:=(.*))?$/s.exec(word) ?? [];
    if (written === undefined) return;
    const next = words[index + 1];
    const value = inline ?? (next === undefined || next.startsWith('-') ? 'true' : next);
    const name = written.replaceAll('_', '-');
    const earlier = flags.get(name) ?? value;
    if (earlier !== value && REPEATABLE.test(name)) repeated.add(name);
    flags.set(name, earlier !== value && LISTS.test(name) ? `${earlier},${value}` : value);
  });
  return { flags: Object.fromEntries(flags), repeated: [...repeated] };
}
