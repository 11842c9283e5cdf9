import { Composer, CST, type Document, Lexer, LineCounter, Parser, type Tags, type YAMLError } from 'yaml';
import { refuseOnErrors, type SlipwayError } from '../model/error.ts';
import type { Finding, Location } from '../model/finding.ts';
import { codePoint, fileError } from './text.ts';

export interface Syntax {
  readonly documents: Document.Parsed[];
  readonly at: (offset: number) => Location;
  /** Legal YAML that is most likely damage from a word processor or a web page. */
  readonly lookalikes: Finding[];
}

export const tooDeep = (location: Location, maxDepth: number): SlipwayError =>
  fileError(
    'YAML_TOO_DEEP',
    location,
    `The nesting is deeper than the limit of ${maxDepth} levels.`,
    'Nest less deeply.',
  );

/** Kubernetes reads YAML 1.1 without its dates and base-60 numbers. */
const kubernetesTags = (tags: Tags): Tags =>
  tags.filter(
    (tag) => typeof tag === 'string' || !(tag.format === 'TIME' || /:(timestamp|binary|omap|pairs|set)$/.test(tag.tag)),
  );

const INVISIBLE = /[\u00A0\u2000-\u200B\u202F\u2060\u3000\uFEFF]/;
const INVISIBLE_IN_SYNTAX = new RegExp(`^(-|[-\\w./]+:)?${INVISIBLE.source}`);

/** Text as the library's documents. Throws at the first syntax error, since later ones mostly follow from it. */
export function parseSyntax(text: string, file: string, maxDepth: number): Syntax {
  const lines = new LineCounter();
  lines.addNewLine(0);
  for (const { index } of text.matchAll(/\n/g)) lines.addNewLine(index + 1);
  const at = (offset: number): Location => {
    const { line, col } = lines.linePos(offset);
    return { file, line, column: col };
  };

  const parser = new Parser();
  const tokens: CST.Token[] = [];
  const lookalikes: Finding[] = [];
  const broken: Finding[] = [];
  let inBlock = false;
  let previous = '';
  for (const source of new Lexer().lex(text)) {
    if (previous === CST.SCALAR) {
      const found = inBlock ? undefined : lookalike(source, parser.offset, at);
      if (found) (INVISIBLE_IN_SYNTAX.test(source) ? broken : lookalikes).push(found);
      inBlock = false;
    } else if (CST.tokenType(source) === 'block-scalar-header') inBlock = true;
    previous = source;
    tokens.push(...parser.next(source));
    // The library composes by recursion, so depth has to be refused while still reading tokens.
    if (parser.stack.length > maxDepth + 2) throw tooDeep(at(parser.offset), maxDepth);
    if (tokens.at(-1)?.type === 'error') break;
  }
  tokens.push(...parser.end());
  if (broken.length > 0) refuseOnErrors([...broken, ...lookalikes].sort(byPosition), { badInput: true });

  const composer = new Composer({
    version: '1.1',
    uniqueKeys: false,
    customTags: kubernetesTags,
    resolveKnownTags: false,
  });
  const documents = [...composer.compose(tokens, true, text.length)];
  const [error] = documents
    .flatMap(({ errors, warnings }) => [...errors, ...warnings.filter(({ code }) => code === 'TAG_RESOLVE_FAILED')])
    .sort((a, b) => a.pos[0] - b.pos[0]);
  if (error) {
    const finding = syntaxFinding(error, text, at);
    refuseOnErrors([...lookalikes, finding].sort(byPosition), { badInput: true });
  }
  return { documents, at, lookalikes };
}

export const byPosition = (a: Finding, b: Finding): number =>
  (a.location?.line ?? 0) - (b.location?.line ?? 0) || (a.location?.column ?? 0) - (b.location?.column ?? 0);

function lookalike(plain: string, offset: number, at: Syntax['at']): Finding | undefined {
  const space = INVISIBLE.exec(plain);
  if (space) {
    const name = /[\u00A0\u202F]/.test(space[0]) ? 'a non-breaking space' : 'an invisible character';
    return fileError(
      'YAML_LOOKALIKE',
      at(offset + space.index),
      `This is ${name} (${codePoint(space[0])}), which YAML does not read as a space.`,
      'Replace it with an ordinary space or delete it. Such characters come with text copied from web pages.',
    ).finding;
  }
  const [, quote, dash] = /^(?:([\u2018-\u201F])|([\u2013\u2014])\s)/.exec(plain) ?? [];
  const character = quote ?? dash;
  if (character === undefined) return undefined;
  return fileError(
    'YAML_LOOKALIKE',
    at(offset),
    `This is a ${quote ? 'smart quote' : 'typographic dash'} (${codePoint(character)}), which YAML reads as text.`,
    quote ? `Replace the curly quotes with straight ones (" or ').` : 'Replace it with "-".',
  ).finding;
}

const INDENT_FIX =
  'Line up the entries of a mapping or list, put a space after each ":", and quote text that has ": " in it.';

/** Causes that the parser only stumbles over later, or describes badly. */
const LEFTOVERS: readonly [pattern: RegExp, message: string, fix: string][] = [
  [/^<{7} /m, 'The file has a merge conflict in it.', 'Resolve it.'],
  [/^```/m, 'This is a Markdown code fence, copied along with the text.', 'Remove the lines that begin with ```.'],
  [/^\/[/*]/m, 'YAML and JSON have no // or /* comments.', 'Remove the comment, or begin it with "#".'],
];

function syntaxFinding(error: YAMLError, text: string, at: Syntax['at']): Finding {
  const location = at(error.pos[0]);
  const finding = (code: Uppercase<string>, message: string, fix: string, where = location): Finding =>
    fileError(code, where, message, fix).finding;
  for (const [pattern, message, fix] of LEFTOVERS) {
    const index = text.search(pattern);
    if (index >= 0) return finding('YAML_SYNTAX', message, fix, at(index));
  }
  const line = text.split('\n', location.line).at(-1) ?? '';
  if (error.code === 'TAB_AS_INDENT' || (/^ *\t/.test(line) && !/^\s*[{[]/.test(text))) {
    return finding(
      'YAML_TAB',
      'This line is indented with a tab, which YAML forbids.',
      'Indent with spaces throughout the file.',
    );
  }
  if (error.code === 'TAG_RESOLVE_FAILED') {
    return finding(
      'YAML_SYNTAX',
      'This value begins with "!", which marks a tag, and the tag is not supported.',
      'Put the value in quotes.',
    );
  }
  // After a colon the library quotes the source, which could be a secret.
  const reason = error.message.replace(/: .*/s, '');
  const fix = /quote|flow (map|seq)/i.test(reason)
    ? 'Check that every quote and bracket up to here is closed, and that entries in brackets have commas between them.'
    : INDENT_FIX;
  return finding('YAML_SYNTAX', `This is not valid YAML: ${reason}.`, fix);
}
