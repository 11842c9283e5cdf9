import { isPlaceholder, looksRandom } from './shape.ts';

/** The mask that troubleshoot.sh uses. */
export const MASK = '***HIDDEN***';

// Every pattern starts at fixed text or has a bound, so that no log can make one take quadratic time.
const PEM_KEY =
  /-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----(?:(?:(?!-----BEGIN )[\s\S]){0,16384}?-----END [A-Z\d ]{1,50}-----|(?:\s|\\[nr]|\d{4}-[\d:.T-]{14,25}Z|[\w+/=]{16,}){0,1024})/g;
const ENCODED_PEM = /LS0tLS1CRUdJTi[\w+/]+={0,2}/g;
const JWT = /(?<![\w-])eyJ[\w-]{8,}\.[\w-]*\.[\w-]+/g;
const BOOTSTRAP_TOKEN = /(?<![\w./-])([a-z\d]{6}\.)[a-z\d]{16}(?![\w/-]|\.\w)/g;
const VENDOR_TOKEN = /\b(?:(?:AKIA|ASIA)[A-Z\d]{16}|(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-)[\w-]{20,})/g;
const HEADER =
  /(authorization\\?["']?[ \t]{0,4}[:=][ \t]{0,4}\[?\\?["']?(?:basic|bearer|digest|negotiate|token) +)[^\s"'\\\]]+/gi;
const BEARER = /(\bbearer +)([\w.~+/=-]{8,})/gi;
const URL_PASSWORD = /(:\/\/[^\s:/@"']{0,256}:)[^\s/"']{1,512}@/g;
const KEYWORD =
  'pass(?:word|wd|phrase)|(?<![a-z])(?:pwd|pass|auth)|secret|token|credentials?|authorization|(?:api|access|secret|private|client|certificate|encryption)[_-]?key(?:[_-]?data)?';
const ASSIGNMENT = new RegExp(
  String.raw`((${KEYWORD})\\?["']?[ \t]{0,4}([=:])[ \t]{0,4})(\\"[^"\n]{0,4096}\\"|"(?:[^"\\\n]|\\.){0,4096}"|'[^'\n]{0,4096}'|[^\s"'&,;{}[\]\\]+)`,
  'gi',
);
const FLAG = /(--(?:[a-z]{1,20}-){0,3}(?:password|passphrase|token|certificate-key) +)([^\s"'-][^\s"']*)/g;
const LOGIN_FLAG = /((?:^|\s)(?:-[uU]|--(?:proxy-)?user)[ =]['"]?[^\s:'"]{1,256}:)(?!\d{1,5}\b)[^\s'"]+/g;

function hideAssigned(whole: string, lead: string, word: string, sign: string, value: string, after: string): string {
  const quote = /^(?:\\"|"|')/.exec(value)?.[0] ?? '';
  const bare = value.slice(quote.length, value.length - quote.length);
  if (isPlaceholder(bare) || bare === MASK) return whole;
  if (!looksRandom(bare)) {
    // "failed to fetch token: connection refused" is prose, and secret="web/tls" is a name.
    if (sign === ':' && !quote && (/^(?: \S|:)/.test(after) || bare.endsWith(':'))) return whole;
    if (word.toLowerCase() === 'secret' && /^[a-z\d.-]+\/[a-z\d.-]+$/.test(bare)) return whole;
  }
  return `${lead}${quote}${MASK}${quote}`;
}

/** Hides what is a credential by its form, whether or not its value is known. */
export function hidePatterns(text: string): string {
  if (text.length < 6) return text;
  return text
    .replace(PEM_KEY, MASK)
    .replace(ENCODED_PEM, (pem) => (Buffer.from(pem, 'base64').includes('PRIVATE KEY') ? MASK : pem))
    .replace(JWT, MASK)
    .replace(BOOTSTRAP_TOKEN, `$1${MASK}`)
    .replace(VENDOR_TOKEN, MASK)
    .replace(HEADER, `$1${MASK}`)
    .replace(BEARER, (whole, lead: string, token: string) => (looksRandom(token) ? lead + MASK : whole))
    .replace(URL_PASSWORD, `$1${MASK}@`)
    .replace(LOGIN_FLAG, `$1${MASK}`)
    .replace(ASSIGNMENT, (whole, lead: string, word: string, sign: string, value: string, at: number, all: string) =>
      hideAssigned(whole, lead, word, sign, value, all.slice(at + whole.length, at + whole.length + 2)),
    )
    .replace(FLAG, (whole, lead: string, value: string) => (/^[a-z]{1,4}$/.test(value) ? whole : lead + MASK));
}
