import { quote } from './quote.ts';

export interface HostFile {
  readonly path: string;
  readonly content: string | Uint8Array;
  /** Octal digits; 0600 unless given. */
  readonly mode?: string;
  readonly owner?: string;
}

/** Slipway's own folder on a machine. */
export const HOME = '/etc/slipway';
/** Every path that `put` has written, one to a line. */
export const WRITTEN_LIST = `${HOME}/written`;
/** What stood at those paths before, under the same path. */
export const ORIGINALS = `${HOME}/originals`;

/**
 * Shell functions for scripts that write files. `claim PATH` notes that Slipway is about to write a path and keeps what
 * was there. `put PATH MODE OWNER` replaces a file with its standard input, atomically and only if that differs.
 */
export const FILE_FUNCTIONS = `
claim() {
  [ -d ${HOME} ] || mkdir -m 755 ${HOME}
  if grep -qxF -- "$1" ${WRITTEN_LIST} 2>/dev/null; then return; fi
  if [ -e "$1" ]; then mkdir -p "${ORIGINALS}\${1%/*}"; cp -a -- "$1" "${ORIGINALS}$1"; fi
  printf '%s\\n' "$1" >>${WRITTEN_LIST}
}
put() {
  [ -d "\${1%/*}/" ] || (umask 022; mkdir -p -- "\${1%/*}")
  draft="\${1%/*}/.\${1##*/}.slipway"
  cat >"$draft"
  if [ -f "$1" ] && [ "$(cksum <"$draft")" = "$(cksum <"$1")" ]; then rm -f -- "$draft"; draft=$1; fi
  [ "$3" = root:root ] || chown -- "$3" "$draft"
  chmod -- "$2" "$draft"
  [ "$draft" = "$1" ] || { claim "$1"; mv -f -- "$draft" "$1"; }
}`;

/** Shell lines that write the files. The script must hold `FILE_FUNCTIONS`. */
export function writeFiles(files: readonly HostFile[]): string {
  return files
    .map(({ path, content, mode = '0600', owner = 'root:root' }) => {
      // printf is built into the shell, so the content shows in no process list.
      const source =
        typeof content === 'string' && !content.includes('\0')
          ? `printf %s ${quote(content)}`
          : `printf %s ${quote(Buffer.from(content).toString('base64'))} | base64 -d`;
      return `${source} | put ${quote(path)} ${quote(mode)} ${quote(owner)}`;
    })
    .join('\n');
}
