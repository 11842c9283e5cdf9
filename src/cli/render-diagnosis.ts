import { CONFIDENCE, splitEffects, verdictOf } from '../diagnosis/report/words.ts';
import type { Cause, Diagnosis } from '../model/cause.ts';
import { describeSubject } from '../model/finding.ts';
import { paragraphs, renderEvidence } from './render.ts';
import { indent, oneLine, printable, type Style } from './text.ts';

/** Every line after the first is indented, so a log cannot pass for a cause of its own. */
function renderCause({ summary, evidence, effects, fix, confidence, code, subject }: Cause, style: Style): string {
  const { chain, others } = splitEffects(effects);
  const lines = [
    ...evidence.map((each) => renderEvidence(each, style)),
    chain.map((effect) => `${style.yellow('->')} ${oneLine(effect)}`).join(' '),
    ...others.map(oneLine),
    fix && `${style.bold('fix:')} ${printable(fix)}`,
    style.dim(oneLine(`confidence: ${confidence}, ${CONFIDENCE[confidence]} (${code}, ${describeSubject(subject)})`)),
  ];
  return `${style.red(oneLine(summary))}\n${indent(lines.filter(Boolean).join('\n'))}`;
}

export function renderDiagnosis(diagnosis: Diagnosis, style: Style, fromBundle: boolean): string {
  const { healthy, causes, unchecked } = diagnosis;
  const gaps = unchecked.map((sentence) => `\n  - ${oneLine(sentence)}`).join('');
  return paragraphs(
    ...causes.map((cause) => renderCause(cause, style)),
    gaps && style.yellow('Unchecked:') + gaps,
    (healthy ? style.green : style.bold)(verdictOf(diagnosis, fromBundle)),
  );
}
