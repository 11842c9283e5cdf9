import type { SourceOptions } from '../../server/api-types.ts';
import { button, checkbox, choice, labelled } from '../controls.ts';
import { type Child, fill, h, on } from '../dom.ts';
import { folded } from '../fields.ts';
import { row } from '../parts.ts';

export type Options = { -readonly [Key in keyof SourceOptions]: SourceOptions[Key] };

/** `File.text()` would misread UTF-16, which some editors on Windows save. */
async function textOf(file: File): Promise<string> {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const mark = bytes.subarray(0, 2).join();
  return new TextDecoder(mark === '255,254' ? 'utf-16le' : mark === '254,255' ? 'utf-16be' : 'utf-8').decode(bytes);
}

export function filePicker(multiple: boolean, take: (name: string, text: string) => void): HTMLElement {
  return on(h('input', { type: 'file', multiple }), 'change', async (input) => {
    for (const file of input.files ?? []) take(file.name, await textOf(file));
    input.value = '';
  });
}

export function attachments(files: Map<string, string>, changed: () => void): Child {
  const list = h('div', { class: 'stack' });
  const draw = (): void => {
    const remove = (name: string): void => {
      files.delete(name);
      draw();
    };
    fill(
      list,
      [...files.keys()].map((name) =>
        row(
          h('code', {}, name),
          button('Remove', () => remove(name), 'small risky', `Remove ${name}`),
        ),
      ),
    );
    changed();
  };
  const picker = filePicker(true, (name, text) => {
    files.set(name, text);
    draw();
  });
  return [
    labelled(
      'Attach files',
      picker,
      'Keys, certificates and manifests that the spec names, by their file names. The server keeps them for later edits.',
    ),
    list,
  ];
}

/** The command line's options for another tool's file. */
export function importOptions(options: Options): Child {
  const text = (
    title: string,
    key:
      'clusterName' | 'kubernetesVersion' | 'osFamily' | 'networkPlugin' | 'hardwareCsv' | 'terraform' | 'credentials',
    help: string,
  ): Child =>
    labelled(
      title,
      on(h('input'), 'input', ({ value }) => (options[key] = value.trim() || undefined)),
      help,
    );
  const controllers = [
    ['', "The file's"],
    ['external', 'External'],
    ['none', 'None'],
  ] as const;
  return folded("Options for another tool's file", () => [
    text('Name instead', 'clusterName', "Replaces the file's."),
    text('Kubernetes version instead', 'kubernetesVersion', "Replaces the file's."),
    text('OS family instead', 'osFamily', "Replaces the file's."),
    text('Network plugin instead', 'networkPlugin', "Replaces the file's."),
    text('Hardware CSV', 'hardwareCsv', 'For EKS Anywhere: the name of an attached file.'),
    text('Terraform output', 'terraform', 'For KubeOne: the name of an attached file.'),
    text('Credentials', 'credentials', 'For KubeOne: the name of an attached file.'),
    labelled(
      'Cloud controller',
      choice(
        controllers,
        '',
        (value) => (options.cloudController = value === 'external' || value === 'none' ? value : undefined),
      ),
    ),
    checkbox('Install no storage driver', (is) => (options.csi = is ? false : undefined)),
    checkbox('Rehearse it on local containers', (is) => (options.provider = is ? 'local' : undefined)),
    checkbox(
      'Accept the loss of settings that cannot be carried over',
      (is) => (options.acceptLosses = is || undefined),
    ),
  ]);
}
