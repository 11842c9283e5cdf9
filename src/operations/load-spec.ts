import { readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import type { Adaptation } from '../importers/adapt.ts';
import { detectFormat, IMPORT_LIMITS, TOOL_NAMES } from '../importers/detect.ts';
import type { Companions, Files, Format, TextFile } from '../importers/importer.ts';
import { resolvePath } from '../spec/attachments.ts';
import { type LoadedSpec, parseSpec } from '../spec/load.ts';
import { isInside } from '../util/confined.ts';
import type { Environment } from '../util/process.ts';
import { decodeText, fileError, readBounded, tooLarge } from '../util/text.ts';

/** A file's path, or what has been read of it already. */
export type Given = string | { readonly file: string; readonly bytes: Uint8Array | string };

export interface LoadOptions extends Adaptation, Companions<Given> {
  /** Where `${VAR}` in another tool's file is looked up. */
  readonly env?: Environment | undefined;
  /** The only folders in which another tool's file may have further files read. */
  readonly folders?: readonly string[] | undefined;
  /** Refuse a file that is not for this tool. */
  readonly format?: Format | undefined;
}

const bytesOf = async (given: Given): Promise<Exclude<Given, string>> =>
  typeof given === 'string' ? { file: given, bytes: await readBounded(given, IMPORT_LIMITS.maxBytes) } : given;

const textOf = ({ file, bytes }: Exclude<Given, string>): TextFile => ({
  file,
  path: resolve(file),
  text: decodeText(bytes, file),
});

function filesIn(directory: string, folders: readonly string[] | undefined): Files {
  const full = (path: string): string => resolvePath(directory, path);
  const isHidden = (path: string): boolean => folders !== undefined && !isInside(folders, full(path));
  const isFolder = (path: string): boolean => statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? false;
  return {
    resolve: full,
    list: (path) =>
      !isHidden(path) && isFolder(full(path))
        ? readdirSync(full(path))
            .sort()
            .map((name) => (isFolder(resolve(full(path), name)) ? `${name}/` : name))
        : undefined,
    read(path) {
      const found = isHidden(path) ? undefined : statSync(full(path), { throwIfNoEntry: false });
      if (!found?.isFile()) return undefined;
      if (found.size > IMPORT_LIMITS.maxBytes) throw tooLarge(full(path), IMPORT_LIMITS.maxBytes);
      return textOf({ file: full(path), bytes: readFileSync(full(path)) });
    },
  };
}

const COMPANIONS: readonly { key: keyof Companions<Given>; what: string; formats: readonly Format[] }[] = [
  { key: 'hardwareCsv', what: 'A hardware CSV', formats: ['eksa', 'capi'] },
  { key: 'terraform', what: "Terraform's output", formats: ['kubeone'] },
  { key: 'credentials', what: 'A credentials file', formats: ['kubeone'] },
  { key: 'extras', what: 'A further file', formats: ['eksa', 'kubeone', 'capi'] },
];

function refuseMisfits(file: string, format: Format | undefined, options: LoadOptions): void {
  const is = `${file} is ${format ? `a file of ${TOOL_NAMES[format]}` : "not in any other tool's format"}`;
  if (options.format && options.format !== format) {
    const message = `This command takes a file of ${TOOL_NAMES[options.format]}, but ${is}.`;
    throw fileError('FORMAT_MISMATCH', { file }, message, 'Check its apiVersion. `slipway apply` takes every format.');
  }
  for (const { key, what, formats } of COMPANIONS) {
    if ([options[key] ?? []].flat().length === 0 || (format && formats.includes(format))) continue;
    const message = `${what} goes with a file of ${formats.map((each) => TOOL_NAMES[each]).join(' or ')}, but ${is}.`;
    throw fileError('FORMAT_MISMATCH', { file }, message, 'Leave that option out.');
  }
}

async function liftNative(native: LoadedSpec, file: string, options: LoadOptions): Promise<LoadedSpec> {
  const { kubernetesVersion, osFamily, networkPlugin, clusterName, provider, cloudController, csi } = options;
  if (
    (kubernetesVersion ?? osFamily ?? networkPlugin ?? clusterName ?? provider ?? cloudController ?? csi) === undefined
  )
    return native;
  const [{ adapt }, { Ledger }] = await Promise.all([
    import('../importers/adapt.ts'),
    import('../importers/ledger.ts'),
  ]);
  const { cluster, directory, locate } = native;
  return adapt(
    {
      value: structuredClone(cluster),
      ledger: new Ledger(),
      originOf: (path) => ({ name: '', location: locate(path) }),
    },
    { file, directory },
    options,
  );
}

/** Reads a native spec or another tool's file, which it tells by the content, and checks its form. */
export async function loadSpec(given: Given, options: LoadOptions = {}): Promise<LoadedSpec> {
  const read = await bytesOf(given);
  const main = textOf(read);
  const { file } = main;
  const format = detectFormat(main.text);
  // A file too broken to tell is best explained by the reader that the user expects.
  const isUntold = format === undefined && options.format !== undefined && !main.text.includes('apiVersion');
  refuseMisfits(file, isUntold ? options.format : format, options);
  const chosen = format ?? options.format;
  if (!chosen) return liftNative(parseSpec(read.bytes, file), file, options);

  const [{ importFiles }, { adapt }] = await Promise.all([
    import('../importers/index.ts'),
    import('../importers/adapt.ts'),
  ]);
  const optional = async (each: Given | undefined): Promise<TextFile | undefined> =>
    each === undefined ? undefined : textOf(await bytesOf(each));
  const companions = {
    hardwareCsv: await optional(options.hardwareCsv),
    terraform: await optional(options.terraform),
    credentials: await optional(options.credentials),
    extras: await Promise.all((options.extras ?? []).map(async (each) => textOf(await bytesOf(each)))),
  };
  const directory = dirname(main.path);
  const variable = (name: string): string | undefined => options.env?.[name];
  const imported = await importFiles({
    format: chosen,
    main,
    companions,
    files: filesIn(directory, options.folders),
    variable,
  });
  return { ...adapt(imported, { file, directory }, options), format: chosen };
}
