import { stringify } from 'yaml';
import { codeOf, messageOf } from '../../model/error.ts';
import type { LoadedSpec } from '../../spec/load.ts';
import type { ProviderWord } from '../../spec/provider-words.ts';
import { starterSpec } from '../../spec/starter.ts';
import { writeNew } from '../../util/files.ts';
import { fileError } from '../../util/text.ts';
import { plural } from '../../util/words.ts';
import type { ImportFlags } from '../import-options.ts';
import type { Session } from '../session.ts';
import { oneLine, printable } from '../text.ts';
import { readSpec } from './spec-file.ts';

export async function init(
  session: Session,
  name: string,
  { provider, file }: { provider: ProviderWord; file: string },
): Promise<void> {
  const content = starterSpec(name, provider);
  if (file === '-') return session.result({ name, provider, content }, () => content);
  await writeNew(file, content).catch((error: unknown) => {
    const fix = 'Name another file with -f FILE, or print the spec with -f -.';
    throw codeOf(error) === 'EEXIST'
      ? fileError('FILE_EXISTS', { file }, 'The file exists already, and has been left as it is.', fix)
      : fileError('FILE_UNWRITABLE', { file }, `The file cannot be written: ${messageOf(error)}`, fix);
  });
  const next = [session.hint('plan', '-f', file), session.hint('apply', '-f', file)];
  session.result({ name, provider, file }, () => `Wrote ${oneLine(file)}. Edit it, then run:\n  ${next.join('\n  ')}`);
}

type FileOptions = ImportFlags & { readonly file: string };

/** Only the form is checked here, so what `apply` would refuse is a warning. */
async function readForm(session: Session, options: FileOptions): Promise<Pick<LoadedSpec, 'cluster' | 'warnings'>> {
  const { cluster, warnings, blockers = [] } = await readSpec(session, options.file, options);
  const softened = blockers.map((finding) => ({ ...finding, severity: 'warning' as const }));
  return { cluster, warnings: [...softened, ...warnings] };
}

export async function validate(session: Session, options: FileOptions): Promise<void> {
  const { cluster, warnings } = await readForm(session, options);
  const { name } = cluster.metadata;
  if (!session.json) session.warn(warnings);
  const caveat = warnings.length > 0 ? `, with ${plural(warnings.length, 'warning')}` : '';
  session.result({ ok: true, name, findings: warnings }, () => `The spec of cluster ${name} is valid${caveat}.`);
}

export async function convert(session: Session, options: FileOptions): Promise<void> {
  const { cluster, warnings } = await readForm(session, options);
  session.warn(warnings);
  // YAML 1.1, as Kubernetes reads it, so that "yes" and "1.30" keep their quotes.
  const yaml = stringify(cluster, { version: '1.1', lineWidth: 0, aliasDuplicateObjects: false });
  // Inside double quotes the spelled-out form of a control character means that same character.
  const quotedYaml = (): string =>
    printable(stringify(cluster, { lineWidth: 0, aliasDuplicateObjects: false, defaultStringType: 'QUOTE_DOUBLE' }));
  session.result(cluster, () => (printable(yaml) === yaml ? yaml : quotedYaml()));
}
