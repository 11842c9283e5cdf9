import { writeFiles } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { quote, quoteAll } from '../host/quote.ts';
import { parseReport, runScript } from '../host/script.ts';
import type { CarriedFile } from '../state/adopted.ts';

// The files that an adopted control plane's flags name, such as its encryption configuration. They stay the user's:
// Slipway copies them to a control plane that lacks them, and overwrites none but the encryption configuration, in a restore.

export const CARRIED_LIMITS = { kibibytes: 256, files: 100 } as const;

/** kubeadm makes these for each machine. */
const OF_ONE_MACHINE = String.raw`^/etc/kubernetes/((manifests|tmp)/|(admin|super-admin|kubelet|bootstrap-kubelet|controller-manager|scheduler)\.conf$|pki/(etcd/|(ca|sa|apiserver|apiserver-(etcd|kubelet)-client|front-proxy-(ca|client))\.(crt|key|pub)$))`;

/** The files at and under the paths, and those of them that are past the limits. */
export async function readCarried(
  host: Host,
  paths: readonly string[],
  signal: AbortSignal,
): Promise<{ files: CarriedFile[]; skipped: string[] }> {
  if (paths.length === 0) return { files: [], skipped: [] };
  const text = `count=0
find -L ${quoteAll(paths)} -type f 2>/dev/null | grep -vE ${quote(OF_ONE_MACHINE)} | awk '!seen[$0]++' | while IFS= read -r path; do
  if [ $count -lt ${CARRIED_LIMITS.files} ] && [ "$(stat -Lc %s "$path")" -le ${CARRIED_LIMITS.kibibytes * 1024} ]; then
    count=$((count + 1))
    printf 'file=%s %s %s\\n' "$(stat -Lc %a "$path")" "$(base64 -w0 <"$path")" "$path"
  else printf 'skipped=%s\\n' "$path"; fi
done`;
  const all = parseReport(await runScript(host, { purpose: 'show the files that its flags name', text }, signal));
  const files = all('file').map((line) => {
    const [mode = '', content = '', ...path] = line.split(' ');
    return { path: path.join(' '), mode: mode.padStart(4, '0'), content };
  });
  return { files: files.toSorted((a, b) => a.path.localeCompare(b.path)), skipped: all('skipped') };
}

/** Shell lines that write the files which are missing. The script must hold `FILE_FUNCTIONS`. */
export const writeCarried = (files: readonly CarriedFile[]): string =>
  files
    .map(
      (file) =>
        `[ -e ${quote(file.path)} ] || ${writeFiles([{ ...file, content: Buffer.from(file.content, 'base64') }])}`,
    )
    .join('\n');

export const isEncryptionConfig = ({ content }: CarriedFile): boolean =>
  Buffer.from(content, 'base64').includes('EncryptionConfig');

/**
 * Restored Secrets need the keys of their time, so an encryption configuration that differs is copied to the folder and
 * overwritten. It is written in place, which keeps its owner and any link to it; the API server is stopped meanwhile.
 */
export async function reinstateEncryption(
  host: Host,
  files: readonly CarriedFile[],
  folder: string,
  signal: AbortSignal,
): Promise<void> {
  const lines = files.filter(isEncryptionConfig).map(
    ({ path, content }) => `path=${quote(path)} kept=${quote(folder + path)} content=${quote(content)}
if [ -e "$path" ] && [ "$(base64 -w0 <"$path")" != "$content" ]; then
  mkdir -p "\${kept%/*}"
  cp -pL "$path" "$kept"
  printf %s "$content" | base64 -d >"$path"
fi`,
  );
  if (lines.length > 0)
    await runScript(host, { purpose: "take the backup's encryption keys", text: lines.join('\n') }, signal);
}
