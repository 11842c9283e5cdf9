import { gunzipSync } from 'node:zlib';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';
import { looksSecret } from '../secret-text.ts';
import {
  type FloatingAddress,
  floatingAddressIn,
  hasJinja,
  isCloudConfig,
  JINJA,
  isKubeVipHelper,
  onlyServesKubeVip,
  SCRIPT_FOLDER,
  setsHostName,
  touchesKubeVip,
} from './boilerplate.ts';
import { isBase64 } from './fields.ts';
import type { Context } from './providers/provider.ts';
import { referenceTo, secretIn, variableNamed } from './secrets.ts';

const MAX_FILE_BYTES = 2 ** 20;

/** The text of a file, or nothing if it does not decode to text. */
function textOf(file: Field): string | undefined {
  const [content = '', encoding] = [file.get('content').peek(), file.get('encoding').peek()];
  if (!encoding) return content;
  if (!isBase64(content)) return undefined;
  try {
    const bytes = Buffer.from(content, 'base64');
    const plain = encoding.startsWith('gzip') ? gunzipSync(bytes, { maxOutputLength: MAX_FILE_BYTES }) : bytes;
    return new TextDecoder('utf-8', { fatal: true }).decode(plain);
  } catch {
    return undefined;
  }
}

/** Why a file cannot be written as Cluster API would write it. */
function obstacleTo(file: Field, path: string, text: string | undefined): string | undefined {
  if (path === '/etc/containerd/config.toml')
    return "Slipway writes containerd's configuration itself, from spec.registry";
  if (file.get('append').boolean()) return 'Slipway writes whole files, and appends to none';
  if (file.get('contentFormat').peek() === 'Template') return 'Slipway does not render files';
  if (text === undefined) return 'it does not decode to text of at most 1 MiB';
  return !file.get('encoding').filled && hasJinja(text) ? JINJA : undefined;
}

function sourceOf(file: Field, text: string, { objects, input }: Context): Record<string, Draft> {
  const reference = file.at('contentFrom.secret');
  if (!reference.filled) {
    if (!looksSecret(text)) return { content: text };
    const variable = variableNamed(`file ${file.get('path').peek()}`);
    return { secret: referenceTo({ field: file.get('content'), text }, variable, input) };
  }
  const key = reference.get('key').peek() ?? '';
  const variable = variableNamed(`${reference.get('name').peek()} ${key}`);
  const { text: value = input.variable(variable) ?? '' } = secretIn(objects, reference, key);
  return { secret: referenceTo({ field: reference, text: value }, variable, input) };
}

function filesOf(
  config: Field,
  context: Context,
  floating: FloatingAddress | undefined,
): { path: string; draft: Draft }[] {
  return config
    .get('files')
    .items()
    .flatMap((file) => {
      const [path, text] = [file.settle().get('path').peek() ?? '', textOf(file)];
      const servesKubeVip = floating && (floating.origin.node === file.node || isKubeVipHelper(path));
      if (servesKubeVip || (context.hasCloud && isCloudConfig(path))) return [];
      const obstacle = obstacleTo(file, path, text);
      if (obstacle) {
        file.lose('shape', obstacle, 'Write it with the files or commands of a native spec.');
        return [];
      }
      const mode = file.get('permissions');
      const source = sourceOf(file, text ?? '', context);
      return {
        path,
        draft: file.as({ path, ...source, mode: mode.as(mode.peek()?.padStart(4, '0')), owner: file.get('owner') }),
      };
    });
}

const NEEDS_RUNTIME =
  /(^|[;&|(`]|sudo) *(ctr|crictl|nerdctl|kubeadm) |systemctl [^;&|]*(containerd|kubelet)|kubeadm[-\w]*\.ya?ml/m;
const RUNS_SCRIPTS = new RegExp(
  String.raw`^(mkdir -p ${SCRIPT_FOLDER}|for script in \$\(find ${SCRIPT_FOLDER}/.*; done)$`,
);
const SHARES_STATE = /^\s*(cd|export|set|source|\.|umask|trap|then|else|fi|do|done)(\s|$)|^\s*\w+=/;

function commandsOf(
  lists: readonly Field[],
  { isBefore, hasScripts, hasKubeVip }: Record<'isBefore' | 'hasScripts' | 'hasKubeVip', boolean>,
): Draft {
  const kept = lists
    .flatMap((list) => list.items())
    .filter((field) => {
      const command = field.text() ?? '';
      if (!command || setsHostName(command) || (hasKubeVip && onlyServesKubeVip(command))) return false;
      if (!hasScripts && RUNS_SCRIPTS.test(command.trim())) return false;
      const obstacle = [
        hasJinja(command) && JINJA,
        hasKubeVip &&
          touchesKubeVip(command) &&
          "among other things it works on kube-vip's pod, which Slipway replaces",
        looksSecret(command) && 'it seems to hold a credential, which a spec never does',
        isBefore &&
          NEEDS_RUNTIME.test(command) &&
          'Slipway runs these commands before it installs containerd and kubeadm',
      ].find(Boolean);
      if (obstacle) field.lose('shape', obstacle, 'Rewrite it in the commands of a native spec.');
      return !obstacle;
    });
  // cloud-init runs them all in one shell, and Slipway each in its own.
  const commands = kept.map((field) => field.peek() ?? '');
  return commands.some((command) => SHARES_STATE.test(command)) ? [commands.join('\n')] : kept;
}

/** A group's `files` and `commands`. `earlier` are files that the provider writes before them. */
export function contentsOf(config: Field, context: Context, earlier: readonly Draft[] = []): Record<string, Draft> {
  const floating = config === context.layout.controlPlane.config ? floatingAddressOf(config) : undefined;
  const hasKubeVip = floating !== undefined;
  const files = filesOf(config, context, floating);
  const hasScripts = files.some(({ path }) => path.startsWith(SCRIPT_FOLDER));
  const boot = config.get('bootCommands');
  if (boot.filled) boot.note('runs once, and not at every boot', 'Install a systemd unit for what must be repeated.');
  return {
    files: [...earlier, ...files.map(({ draft }) => draft)],
    commands: {
      before: commandsOf([boot, config.get('preKubeadmCommands')], { isBefore: true, hasScripts, hasKubeVip }),
      after: commandsOf([config.get('postKubeadmCommands')], { isBefore: false, hasScripts: true, hasKubeVip }),
    },
  };
}

export const floatingAddressOf = (config: Field): FloatingAddress | undefined =>
  floatingAddressIn([
    ...config
      .get('files')
      .items()
      .filter((field) => field.get('path').peek()?.startsWith('/etc/kubernetes/manifests/'))
      .map((field) => ({ field, text: textOf(field) ?? '' })),
    ...config
      .get('preKubeadmCommands')
      .items()
      .map((field) => ({ field, text: field.peek() ?? '' })),
  ]);
