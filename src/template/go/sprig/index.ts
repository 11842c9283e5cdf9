import semver from 'semver';
import { Refusal } from '../error.ts';
import { type Functions, isTrue, kindOf, Struct, structOf, typed, type Value } from '../values.ts';
import { COLLECTIONS } from './collections.ts';
import { ENCODING } from './encoding.ts';
import { NUMBERS } from './numbers.ts';
import { TEXT } from './text.ts';

function versionOf(value: Value): semver.SemVer {
  const text = String(value instanceof Struct ? value.parts.text : value);
  const [, major, minor = '0', patch = '0', rest] = /^v?(\d+)(?:\.(\d+))?(?:\.(\d+))?([-+].+)?$/.exec(text) ?? [];
  const version = semver.parse(`${major}.${minor}.${patch}${rest ?? ''}`, { loose: true });
  if (!version) throw new Refusal('the text is not a semantic version');
  return version;
}

function versionStruct(text: string): Struct {
  const version = versionOf(text);
  const [prerelease, build] = [version.prerelease.join('.'), version.build.join('.')];
  const whole = version.version + (build && `+${build}`);
  const compare = (other: Value): number => version.compare(versionOf(other));
  const members = {
    Major: BigInt(version.major),
    Minor: BigInt(version.minor),
    Patch: BigInt(version.patch),
    Prerelease: prerelease,
    Metadata: build,
    Original: text,
    String: whole,
    Compare: typed('a', (other) => BigInt(compare(other))),
    LessThan: typed('a', (other) => compare(other) < 0),
    GreaterThan: typed('a', (other) => compare(other) > 0),
    Equal: typed('a', (other) => compare(other) === 0),
  };
  return structOf('a version', members, whole);
}

/** Unlike npm's ranges, these have commas and `!=`, and `-0` on a bound admits every prerelease. */
function satisfies(constraint: string, text: string): boolean {
  const version = versionOf(text);
  const meets = (term: string): boolean => {
    const range = term.replace(/^!/, '').replace(/(?<=^\D*\d+(\.\d+)?)-0$/, '');
    if (semver.validRange(range) === null) throw new Refusal('the constraint is not valid');
    if (version.prerelease.length > 0 && !/\d-\w/.test(term)) return false;
    return semver.satisfies(version, range, { includePrerelease: true }) !== term.startsWith('!');
  };
  return constraint
    .split('||')
    .some((all) =>
      (all.match(/[^\s,]+ - [^\s,]+|[<>=!~^]*\s*[^\s,<>=!~^]+/g) ?? ['?']).every((term) => meets(term.trim())),
    );
}

const FLOW: Functions = {
  default: typed('aa*', (fallback, ...given) => (isTrue(given[0]) ? given[0] : fallback)),
  empty: typed('a', (value) => !isTrue(value)),
  coalesce: (...values) => values.find(isTrue),
  all: (...values) => values.every(isTrue),
  any: (...values) => values.some(isTrue),
  ternary: typed('aab', (yes, no, test) => (test ? yes : no)),
  fail: typed('s', (message) => {
    throw new Refusal(message.replace(/\.$/, ''), 'Give the template what it asks for.');
  }),
  kindOf: typed('a', kindOf),
  kindIs: typed('sa', (kind, value) => kind === kindOf(value)),
  semver: typed('s', versionStruct),
  semverCompare: typed('ss', satisfies),
};

const PLAIN: Functions = { ...TEXT, ...COLLECTIONS, ...NUMBERS, ...ENCODING, ...FLOW };

/** Each of these has a twin, such as mustToJson, that differs only in how Go reports its failure. */
const TWINNED =
  /^(regex(?!Quote)|to\w*Json|merge|deepCopy|(ap|pre)pend|push|first|last|rest|initial|reverse|uniq|without|has$|compact|chunk)/;

/** Sprig without its dates, key generation, network and reflection. `variable` reads the environment. */
export function sprig(variable: (name: string) => string): Functions {
  const twins = Object.entries(PLAIN)
    .filter(([name]) => TWINNED.test(name))
    .map(([name, run]) => [`must${name.charAt(0).toUpperCase()}${name.slice(1)}`, run]);
  return {
    ...PLAIN,
    ...Object.fromEntries(twins),
    env: typed('s', variable),
    expandenv: typed('s', (text) =>
      text.replace(/\$(?:\{(\w+)\}|(\w+))/g, (_, braced, bare) => variable(braced ?? bare)),
    ),
  };
}
