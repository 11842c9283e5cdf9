/** OpenSSH's wildcards: `*` is any text and `?` is one character. Takes at most pattern × text steps. */
export function matchesPattern(pattern: string, text: string): boolean {
  let [at, position, star, resume] = [0, 0, -1, 0];
  while (position < text.length) {
    if (pattern[at] === '*') [star, resume] = [at++, position];
    else if (pattern[at] === '?' || pattern[at] === text[position]) [at, position] = [at + 1, position + 1];
    else if (star >= 0) [at, position] = [star + 1, ++resume];
    else return false;
  }
  return /^\**$/.test(pattern.slice(at));
}

/** Some pattern matches, and none of those that begin with "!" does. */
export function matchesList(patterns: readonly string[], text: string): boolean {
  const matching = patterns.filter((pattern) => matchesPattern(pattern.replace(/^!/, ''), text));
  return matching.length > 0 && !matching.some((pattern) => pattern.startsWith('!'));
}
