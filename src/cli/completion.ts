import type { Argument, Command, Option } from 'commander';

/** The first line of an answer that leaves the rest to the shell's own completion of file names. */
const FILES = ':files';

export interface Names {
  clusters(): Promise<readonly string[]>;
}

/** The scripts only pass the words on to `slipway __complete`, so they never fall behind the commands. */
export const SCRIPTS = {
  bash: `_slipway() {
  local candidate current="\${COMP_WORDS[COMP_CWORD]}"
  [[ $current == = ]] && current=
  COMPREPLY=()
  while IFS= read -r candidate; do
    if [[ $candidate == ${FILES} ]]; then
      compopt -o default 2>/dev/null
    else
      COMPREPLY+=("$candidate")
    fi
  done < <(slipway __complete -- "\${COMP_WORDS[@]:1:COMP_CWORD-1}" "$current" 2>/dev/null)
}
complete -F _slipway slipway`,
  zsh: `#compdef slipway
_slipway() {
  local -a candidates
  candidates=(\${(f)"$(slipway __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if [[ $candidates[1] == ${FILES} ]]; then _files; else compadd -a candidates; fi
}
if [[ $funcstack[1] == _slipway ]]; then _slipway "$@"; else compdef _slipway slipway; fi`,
  fish: `function __slipway_complete
    set -l words (commandline -opc)
    set -e words[1]
    set -l current (commandline -ct)
    set -l candidates (slipway __complete -- $words "$current" 2>/dev/null)
    if test "$candidates[1]" = ${FILES}
        __fish_complete_path "$current"
    else if set -q candidates[1]
        printf '%s\\n' $candidates
    end
end
complete -c slipway -f -a '(__slipway_complete)'`,
} as const;

/** What may stand in place of the last of `words`, which is the one being typed. */
export async function complete(program: Command, words: readonly string[], names: Names): Promise<readonly string[]> {
  const current = words.at(-1) ?? '';
  const help = program.createHelp();
  let command = program;
  let position = 0;
  let valueOf: Option | undefined;
  const options = (): Option[] => [...help.visibleOptions(command), ...(command === program ? [] : program.options)];

  for (const word of words.slice(0, -1)) {
    if (word === '--') return [];
    // bash makes three words of --flag=value.
    if (word === '=') continue;
    const subcommand = command.commands.find((each) => each.name() === word);
    if (word.startsWith('-') && word !== '-') {
      valueOf = options().find((each) => [each.long, each.short].includes(word) && (each.required || each.optional));
    } else if (valueOf) valueOf = undefined;
    else if (subcommand) command = subcommand;
    else if (command.commands.length === 0) position++;
  }

  const matching = (candidates: readonly string[]): string[] => candidates.filter((each) => each.startsWith(current));
  if (current.startsWith('-')) return matching(options().flatMap((option) => option.long ?? []));
  if (valueOf) return /FILE/.test(valueOf.flags) ? [FILES] : matching(valueOf.argChoices ?? []);
  if (command.commands.length > 0) return matching(help.visibleCommands(command).map((each) => each.name()));
  const argument: Argument | undefined = command.registeredArguments[position];
  const isCluster = argument?.name() === 'NAME' && command.name() !== 'init';
  return matching(isCluster ? await names.clusters() : (argument?.argChoices ?? []));
}
