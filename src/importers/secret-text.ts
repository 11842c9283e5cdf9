const WORD = String.raw`(password|passwd|passphrase|secret|token|\bauth|key-data|(api|access|secret|private)[-_]?key)`;

const FORMS: readonly RegExp[] = [
  /PRIVATE KEY/,
  /:\/\/[^\s/:]+:[^\s/]+@/,
  new RegExp(String.raw`${WORD}["']?[ \t]*[:=][ \t]*["']?[^\s"'$]`, 'i'),
  new RegExp(String.raw`--[-\w]{0,40}${WORD} +["']?[^\s"'$-]`, 'i'),
  new RegExp(String.raw`${WORD}["']?,?\s*["']?value["']?:`, 'i'),
  /\s(-u|--user)[ =]?["']?[^\s:]+:[^\s$]/,
  /\b(Bearer|Authorization: *\w+) +[^\s$]/i,
];

/** A guess at whether free text holds a credential, which `convert` must not print. A shell's `$NAME` is none. */
export const looksSecret = (text: string): boolean => FORMS.some((form) => form.test(text));
