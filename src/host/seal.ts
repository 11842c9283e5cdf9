import { HOME } from './files.ts';
import { quote, quoteAll } from './quote.ts';

// A seal holds the checksums of files as Slipway left them. The facts of a machine name those that no longer match.

export type Seal = 'node' | 'kubelet-unit' | 'kubelet' | 'control-plane' | 'etcd';

export const SEALS = `${HOME}/seals`;

/** A shell command. A file that is not there is left out. */
export const seal = (name: Seal, paths: readonly string[]): string =>
  `mkdir -p ${SEALS}; sha256sum -- ${quoteAll(paths)} >${SEALS}/.${name} 2>/dev/null || true; mv ${SEALS}/.${name} ${SEALS}/${name}`;

/** A shell command that prints the paths under a seal. */
export const sealedPaths = (name: Seal): string => `cut -c67- ${SEALS}/${name} 2>/dev/null`;

/** Shell that accepts one file as it is now, under whichever seal it is. Drift in the others still shows. */
export const resealPath = (path: string): string => `for file in ${SEALS}/*; do
  [ -f "$file" ] || continue
  line=$(sha256sum -- ${quote(path)}) awk 'substr($0, 67) == substr(ENVIRON["line"], 67) { $0 = ENVIRON["line"] } 1' "$file" >${SEALS}/.next
  mv ${SEALS}/.next "$file"
done`;

/** Shell that accepts the sealed files as they are now. */
export const RESEAL = `for file in ${SEALS}/*; do
  [ -f "$file" ] || continue
  cut -c67- "$file" | tr '\\n' '\\0' | xargs -0r sha256sum -- >${SEALS}/.next 2>/dev/null || true
  mv ${SEALS}/.next "$file"
done`;
