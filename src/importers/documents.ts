import { SlipwayError } from '../model/error.ts';
import type { Location } from '../model/finding.ts';
import { substitute } from '../template/substitute.ts';
import { readYaml, type YamlFile, type YamlNode } from '../util/yaml.ts';
import { IMPORT_LIMITS } from './detect.ts';
import { Field } from './field.ts';
import type { Format, TextFile } from './importer.ts';
import type { Ledger } from './ledger.ts';

export interface Filled extends Pick<TextFile, 'file' | 'text'> {
  readonly missing?: readonly { readonly name: string; readonly line: number }[];
  sourceLine?(line: number): number;
}

type Lookup = (name: string) => string | undefined;

/** `${NAME}`, `${NAME:-default}` or `${NAME:=default}`; or `$${`, which stands for `${`. */
const VARIABLE = /\$\$\{|\$\{([A-Z_][A-Z0-9_]*)(?::[-=]([^{}\n]*))?\}/g;

/** A "#" begins a comment after a space, unless it is in quotes. */
const BEFORE_COMMENT = /^(?:"[^"]*"|'[^']*'|(?<=\S)#|[^#])*/;

/** The other tools know no variables, so their files may hold shell: only the forms above are touched, outside comments. */
function fillPlainly({ file, text }: TextFile, lookup: Lookup): Filled {
  const missing: { name: string; line: number }[] = [];
  const origins: number[] = [];
  const lines = text.split('\n').map((line, index) => {
    const [code = ''] = BEFORE_COMMENT.exec(line) ?? [];
    const fill = (_: string, name?: string, fallback?: string): string => {
      if (name === undefined) return '${';
      const value = fallback === undefined ? lookup(name) : lookup(name) || fallback;
      if (value === undefined) missing.push({ name, line: index + 1 });
      return value ?? '';
    };
    const filled = code.replace(VARIABLE, fill) + line.slice(code.length);
    origins.push(...filled.split('\n').map(() => index + 1));
    return filled;
  });
  return { file, text: lines.join('\n'), missing, sourceLine: (line) => origins[line - 1] ?? line };
}

/** Fills in the variables of all the files, and refuses with every one that is not set. */
export function fillVariables(format: Format, files: readonly TextFile[], lookup: Lookup): Filled[] {
  const filled = files.map((source): Filled => {
    const { file, text } = source;
    return format === 'capi' ? { file, ...substitute(text, file, lookup) } : fillPlainly(source, lookup);
  });
  const missing = filled.flatMap(({ file, missing: own = [] }) => own.map(({ name, line }) => ({ name, file, line })));
  const [first] = missing;
  if (!first) return filled;
  const names = [...new Set(missing.map(({ name }) => name))].sort();
  throw new SlipwayError(`These variables are not set: ${names.join(', ')}.`, {
    code: 'VARIABLES_MISSING',
    subject: { kind: 'File', name: first.file },
    location: { file: first.file, line: first.line },
    fix: 'Export each of them. To keep "${NAME}" as text, write "$${NAME}".',
    badInput: true,
  });
}

function titleOf(root: YamlNode): string | undefined {
  const below = (node: YamlNode | undefined, key: string): YamlNode | undefined =>
    node?.kind === 'map' ? node.entries.get(key)?.node : undefined;
  const parts = [below(root, 'kind'), below(below(root, 'metadata'), 'name')];
  return parts.flatMap((node) => (node?.kind === 'scalar' ? [node.text] : [])).join('/') || undefined;
}

function read({ file, text }: Filled, relocate: (location: Location) => Location): YamlFile {
  try {
    return readYaml(text, file, IMPORT_LIMITS);
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    const findings = error.findings.map((each) => ({ ...each, location: each.location && relocate(each.location) }));
    const [first] = findings;
    throw first ? new SlipwayError(first.message, { ...first, findings, badInput: true }) : error;
  }
}

/** The documents of a file, with the lines that they have in the user's own. */
export function documentsOf(source: Filled, ledger: Ledger): Field[] {
  const relocate = (at: Location): Location =>
    at.line === undefined || !source.sourceLine ? at : { ...at, line: source.sourceLine(at.line) };
  const { documents, findings } = read(source, relocate);
  for (const { code, message, fix, location = { file: source.file } } of findings) {
    ledger.refuse({ code, message, fix, location: relocate(location) });
  }
  return documents.map((parsed) => {
    const document = { ...parsed, locate: (path: Field['path']): Location => relocate(parsed.locate(path)) };
    const title = documents.length > 1 ? titleOf(parsed.root) : undefined;
    return new Field({ document, ledger, title, settled: new Set() }, [], parsed.root);
  });
}
